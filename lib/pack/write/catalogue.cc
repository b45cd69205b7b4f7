#include "pack/write/catalogue.h"

#include <cmath>

namespace tensormount::pack {
namespace {

constexpr uint64_t kSketchesPerFile = 32;
constexpr uint64_t kLandmarksPerFile = 12;
constexpr uint32_t kAfterAllFiles = UINT32_MAX;
// A file is used as a delta base only if it saves at least this fraction of the new file's size.
constexpr double kMinGain = 0.01;

// How well a candidate delta base matches one unit (roughly, one tensor) of the new file.
struct UnitMatch {
  size_t unit;
  double score;
  // The number of the new file's elements that this match represents. It can exceed the tensor's size, because the
  // catalogue samples only some tensors.
  double elements;
};

double GainInBytes(std::span<const UnitMatch> matches, std::span<const double> scores) {
  double bits = 0;
  for (const auto& [unit, score, elements] : matches) {
    if (score * kScoreTolerance < scores[unit]) bits += (scores[unit] - score) * elements;
  }
  return bits / 8;
}

}  // namespace

Summary Summary::Of(const SketchedFile& file) {
  Summary summary{file.content->size() / kSketchesPerFile + 1, file.Fingerprint()};
  uint64_t next = 0;
  for (const SketchedFile::Unit& unit : file.units) {
    if (!unit.sketch || !MayReferTo(unit.depth) || unit.region.extent.end() <= next) continue;
    next = RoundUp(unit.region.extent.end(), summary.stride);
    summary.samples.push_back({*unit.sketch, unit.depth});
  }
  next = 0;
  for (const SketchedFile::Unit& unit : file.units) {
    for (const Landmark& landmark : unit.landmarks) {
      if (unit.depth > kDepthOfPrediction || landmark.extent.end() <= next) continue;
      next = RoundUp(landmark.extent.end(), file.content->size() / kLandmarksPerFile + 1);
      summary.marks.push_back({landmark, unit.depth});
    }
  }
  return summary;
}

void Catalogue::Add(uint32_t number, Summary summary) {
  const Summary& kept = summaries_.emplace(number, std::move(summary)).first->second;
  for (const auto& [sketch, depth] : kept.samples)
    waiting_[{sketch.kind, sketch.extent.size}].push_back({number, &sketch, static_cast<int>(depth)});
  for (const Summary::Mark& mark : kept.marks) {
    mark_index_.Add(mark.landmark, number, marks_.size());
    marks_.emplace_back(number, &mark);
  }
  by_fingerprint_.try_emplace(kept.fingerprint, number);
}

std::optional<uint32_t> Catalogue::FindTwin(const SketchedFile& file) const {
  const auto twin = by_fingerprint_.find(file.Fingerprint());
  return twin == by_fingerprint_.end() ? std::nullopt : std::optional(twin->second);
}

std::vector<SketchMatch> Catalogue::Find(const SketchedFile::Unit& unit) {
  if (!unit.sketch) return {};
  const Numbers numbers = NumbersOf(unit.region);
  if (const auto waiting = waiting_.extract({unit.region.kind, unit.region.extent.size})) {
    for (const DeltaBase& delta_base : waiting.mapped()) sketch_index_.Add(delta_base, numbers);
  }
  return sketch_index_.Find(*unit.sketch, numbers);
}

// Chooses delta bases greedily. Each round adds the file that gives the largest extra saving. For example, a series of
// near-identical checkpoints contributes only one or two bases, because the rest add nothing. A copy of the model with
// different shard boundaries contributes every shard that overlaps `file`.
std::vector<uint32_t> Catalogue::ChooseDeltaBases(const SketchedFile& file) {
  // The keys are file numbers. They are in descending order, so that the newest file wins a tie.
  std::map<uint32_t, std::vector<UnitMatch>, std::greater<>> matches;
  std::vector<double> scores;
  for (const SketchedFile::Unit& unit : file.units) {
    const double width = NumbersOf(unit.region).width;
    for (const SketchMatch& match : Find(unit)) {
      const uint64_t bytes = std::max(unit.region.extent.size, summaries_.at(match.delta_base.file).stride);
      matches[match.delta_base.file].push_back({scores.size(), ScoreOf(match), static_cast<double>(bytes) / width});
    }
    // Start with a score worse than that of any match.
    scores.push_back(WithDepthPenalty(8 * width, kDepthOfPrediction));
  }
  std::vector<uint32_t> bases;
  const auto gain = [&](const auto& base) { return GainInBytes(base.second, scores); };
  for (auto best = std::ranges::max_element(matches, {}, gain);
       best != matches.end() && gain(*best) > kMinGain * static_cast<double>(file.content->size());
       best = std::ranges::max_element(matches, {}, gain)) {
    bases.push_back(best->first);
    for (const UnitMatch& match : best->second) scores[match.unit] = std::min(scores[match.unit], match.score);
  }
  return bases;
}

std::optional<uint32_t> Catalogue::ChooseSource(const SourceFinder& finder, std::span<const uint32_t> taken) const {
  struct Gain {
    // How much this candidate file would improve on the best matches so far. Each match adds
    // log(old score / new score). Lower scores are better, so a larger sum means a more useful file.
    double sum = 0;
    int places = 0;
  };
  std::map<uint32_t, Gain, std::greater<>> gains;  // Descending order, so the newest file wins a tie.
  for (const SourceFinder::Probe& probe : finder.probes()) {
    for (const uint32_t found : mark_index_.Find(probe.mark.landmark, kAfterAllFiles)) {
      const auto& [number, mark] = marks_[found];
      const auto depth = static_cast<int>(mark->depth);
      if (!probe.target->Accepts(mark->landmark, depth) || std::ranges::count(taken, number) > 0) continue;
      if (const std::optional<double> score = SourceFinder::Score(probe.mark.landmark, mark->landmark, depth)) {
        gains[number].sum += std::log(probe.score / *score);
        ++gains[number].places;
      }
    }
  }
  std::erase_if(gains,
                [](const auto& gain) { return gain.second.sum < gain.second.places * std::log(kScoreTolerance); });
  if (gains.empty()) return std::nullopt;
  return std::ranges::max_element(gains, {}, [](const auto& gain) { return gain.second.sum; })->first;
}

// After choosing the delta bases, this adds files to predict from, one at a time. Each file is matched against `file`
// before the next is chosen, because one match can reveal the next. For example, a tensor in `file` may span two shards
// of another model. The match with the first shard ends partway through the tensor, and the values at that point
// identify the second shard.
std::vector<uint32_t> Catalogue::ChooseBases(const SketchedFile& file, const Open& open, const ReadOptions& options) {
  constexpr size_t kMaxBases = 512;
  std::vector<uint32_t> bases = ChooseDeltaBases(file);
  SourceFinder finder(SourceFinder::Ranking::kByLandmarks, options);
  for (const SketchedFile::Unit& unit : file.units)
    finder.AddTarget(
        {kAfterAllFiles, file.content.get(), &unit.region, unit.landmarks, kMaxChainDepth, !bases.empty(), true});
  for (size_t searched = 0; bases.size() < kMaxBases;) {
    for (; searched < bases.size(); ++searched) {
      if (const SketchedFile* base = open(bases[searched])) base->AddAsSources(finder, bases[searched]);
    }
    const auto search = [&] {
      finder.Search();
      return true;
    };
    if (!UnlessDamaged(search)) break;
    const std::optional<uint32_t> source = ChooseSource(finder, bases);
    if (!source) break;
    bases.push_back(*source);
  }
  return bases;
}

std::set<uint32_t> Catalogue::FindCoarserForms(const SketchedFile& file) const {
  std::set<uint32_t> coarser;
  for (const SketchedFile::Unit& unit : file.units) {
    for (const Landmark& landmark : unit.depth <= kDepthOfPrediction ? unit.landmarks : std::vector<Landmark>()) {
      for (const uint32_t found : mark_index_.Find(landmark, kAfterAllFiles)) {
        const auto& [number, mark] = marks_[found];
        if (BitsOf(mark->landmark) < BitsOf(landmark) && DistanceBetween(mark->landmark, landmark) <= kFarthestMatch)
          coarser.insert(number);
      }
    }
  }
  return coarser;
}

}  // namespace tensormount::pack
