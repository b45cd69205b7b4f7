#include "pack/write/source_finder.h"

#include <map>

#include "pack/write/sketch_index.h"

namespace tensormount::pack {
namespace {

constexpr double kUnmatchedScore = 1;

uint64_t SignsOf(const Landmark& landmark) {
  uint64_t signs = 0;
  for (const uint16_t value : landmark.values) signs = signs << 1 | value >> 15;
  return signs;
}

uint32_t FilesApart(uint32_t a, uint32_t b) { return std::max(a, b) - std::min(a, b); }

}  // namespace

bool SourceFinder::Target::Accepts(const Landmark& source, int depth) const {
  const Landmark& own = landmarks.front();
  return kDepthOfPrediction + depth <= max_depth && !(has_delta_base && source.type == own.type) &&
         !(needs_finer && BitsOf(source) < BitsOf(own));
}

std::optional<double> SourceFinder::Score(const Landmark& target, const Landmark& source, int depth) {
  constexpr double kDistanceFloor = 1e-6;
  // A quantised source predicts worse than a precise one, but the distance may not show that. If the target is also
  // quantised, the target's rounding error dominates the distance. So penalise quantised sources explicitly.
  constexpr double kQuantisedSourcePenalty = 1.2;
  const double distance = DistanceBetween(target, source);
  if (distance > kFarthestMatch) return std::nullopt;
  return WithDepthPenalty(distance + kDistanceFloor, depth) * (IsQuantised(source) ? kQuantisedSourcePenalty : 1);
}

void SourceFinder::AddSource(const SourceLandmark& source) {
  constexpr uint64_t kMinFlatBuffer = 64 * kKiB;  // In elements.
  if (kDepthOfPrediction + source.depth > kMaxChainDepth) return;
  if (source.landmark.row == 0 && ElementsOf(source.landmark) >= kMinFlatBuffer)
    gaps_.push_back({static_cast<uint32_t>(sources_.size()), 0});
  IndexSource(source);
}

void SourceFinder::IndexSource(const SourceLandmark& source) {
  source_index_.Add(source.landmark, source.file, sources_.size());
  sources_.push_back(source);
  for (const uint32_t probe : probe_index_.Find(source.landmark, source.file)) due_.insert(probe);
}

void SourceFinder::AddTarget(const Target& target) {
  const Target& kept = targets_.emplace_back(target);
  for (const Landmark& landmark : kept.landmarks) AddProbe(kept, landmark, 0);
}

void SourceFinder::AddProbe(const Target& target, const Landmark& landmark, uint64_t from) {
  probe_index_.Add(landmark, target.file, probes_.size());
  due_.insert(probes_.size());
  probes_.push_back({&target, {target.unit, target.content, landmark, from}, kUnmatchedScore});
}

void SourceFinder::Search() {
  do {
    while (!due_.empty()) {
      const uint32_t probe = *due_.begin();
      due_.erase(due_.begin());
      LookUp(probes_[probe]);
    }
  } while (ScanGaps());
}

void SourceFinder::LookUp(Probe& probe) {
  constexpr size_t kMaxTrials = 3;
  // Among equal scores, prefer the file of the last chosen source, and then the file with the nearest number.
  std::vector<std::tuple<double, bool, uint32_t, uint32_t>> candidates;
  for (const uint32_t number : source_index_.Find(probe.mark.landmark, probe.target->file)) {
    const SourceLandmark& source = sources_[number];
    if (!probe.target->Accepts(source.landmark, source.depth) || probe.tried.contains(number)) continue;
    if (const std::optional<double> score = Score(probe.mark.landmark, source.landmark, source.depth))
      candidates.emplace_back(*score, source.file != last_file_, FilesApart(source.file, probe.target->file), number);
  }
  std::ranges::sort(candidates);
  candidates.resize(std::min(candidates.size(), ranking_ == Ranking::kByTrial ? kMaxTrials : 1));
  std::optional<uint32_t> chosen;
  for (const auto& [score, is_other_file, files_apart, number] : candidates) {
    const bool is_settled = ranking_ == Ranking::kByTrial ? probe.alignment && (probe.alignment->share == 0 ||
                                                                                score > kScoreTolerance * probe.score)
                                                          : score >= probe.score;
    if (is_settled) break;
    probe.tried.insert(number);
    const SourceLandmark& source = sources_[number];
    const std::optional<Alignment> alignment =
        ranking_ == Ranking::kByTrial ? TryAlignment(probe.mark, source, options_) : Alignment::Of(probe.mark, source);
    if (!alignment) continue;
    if (probe.alignment &&
        WithDepthPenalty(alignment->share, source.depth) > WithDepthPenalty(probe.alignment->share, probe.source_depth))
      continue;
    probe.score = score;
    probe.alignment = alignment;
    probe.source_depth = source.depth;
    chosen = number;
  }
  if (chosen) Follow(probe, *chosen);
}

void SourceFinder::Follow(const Probe& probe, uint32_t source) {
  const Alignment& alignment = probe.alignment.value();
  const TargetLandmark& target = probe.mark;
  if (followed_targets_.insert({target.landmark.extent.offset, alignment.target_end}).second) {
    if (const auto next = NextLandmark(target.landmark, alignment.target_end, *target.content, options_))
      AddProbe(*probe.target, *next, alignment.target_end);
  }
  SourceLandmark rest = sources_[source];
  last_file_ = rest.file;
  if (alignment.source_end == ElementsOf(rest.landmark) ||
      !followed_sources_.insert({rest.file, rest.landmark.extent.offset, alignment.source_end}).second) {
    return;
  }
  // `gaps_` lists positions from which to scan source tensors for matches. Drop the positions that lie inside the range
  // that was just matched, since there is nothing more to find there.
  std::erase_if(gaps_, [&](Gap gap) {
    return sources_[gap.source].file == rest.file && sources_[gap.source].landmark.extent == rest.landmark.extent &&
           gap.from < alignment.source_end && gap.from + alignment.segment.elements.size >= alignment.source_end;
  });
  if (rest.landmark.row == 0) gaps_.push_back({source, alignment.source_end});
  if (const auto next = NextLandmark(rest.landmark, alignment.source_end, *rest.content, options_)) {
    rest.landmark = *next;
    IndexSource(rest);
  }
}

// Looks for the still unmatched targets inside flat buffers (many tensors concatenated into one). Returns whether it
// found a target. Each scan starts at a position in `gaps_`. The last match's file and the highest position are tried
// first, so that one buffer is followed to its end.
bool SourceFinder::ScanGaps() {
  constexpr size_t kMaxMisses = 64;
  if (gaps_.empty()) return false;
  ProbesBySigns waiting;
  for (uint32_t number = 0; number < probes_.size(); ++number) {
    const Probe& probe = probes_[number];
    if (!probe.alignment && !IsQuantised(probe.mark.landmark)) waiting.emplace(SignsOf(probe.mark.landmark), number);
  }
  while (!waiting.empty() && scanned_.size() < kMaxMisses) {
    const auto priority = [&](Gap gap) {
      return std::tuple(scanned_.contains({gap.source, gap.from}), sources_[gap.source].file != last_file_,
                        FilesApart(sources_[gap.source].file, targets_.front().file), ~gap.from);
    };
    const auto best = std::ranges::min_element(gaps_, {}, priority);
    const Gap gap = *best;
    if (scanned_.contains({gap.source, gap.from})) return false;
    if (Scan(gap, waiting)) {
      gaps_.erase(best);
      return true;
    }
    scanned_.insert({gap.source, gap.from});
  }
  return false;
}

// Slides a window along a flat buffer (many tensors concatenated into one), starting at `gap`. Looks for the sampled
// values of any tensor in `waiting`. Sign bits are compared first, because conversion between float types preserves
// signs.
bool SourceFinder::Scan(Gap gap, const ProbesBySigns& waiting) {
  constexpr uint64_t kLongestGap = 64 * kKiB;  // In elements.
  SourceLandmark found = sources_[gap.source];
  const auto may_use = [&](const auto& entry) {
    return probes_[entry.second].target->Accepts(found.landmark, found.depth);
  };
  if (std::ranges::none_of(waiting, may_use)) return false;
  const std::vector<float> values = ValuesOf(found.landmark, gap.from, kLongestGap, *found.content, options_);
  uint64_t signs = 0;
  for (size_t end = 1; end <= values.size(); ++end) {
    signs = signs << 1 | std::bit_cast<uint32_t>(values[end - 1]) >> 31;
    if (end < Landmark::kValues || signs == 0) continue;
    const auto entry = waiting.find(signs);
    if (entry == waiting.end()) continue;
    const size_t start = end - Landmark::kValues;
    found.landmark = LandmarkAt(found.landmark, gap.from + start, &values[start]);
    if (DistanceBetween(probes_[entry->second].mark.landmark, found.landmark) > kFarthestMatch) continue;
    IndexSource(found);
    return true;
  }
  return false;
}

std::vector<std::optional<PlannedPrediction>> SourceFinder::TakePredictions() {
  // For each target tensor, the probes that found a match, sorted by where the matched range starts in the target.
  std::map<const Target*, std::map<uint64_t, const Probe*>> matched;
  for (const Probe& probe : probes_) {
    if (probe.alignment) matched[probe.target][probe.alignment->segment.elements.offset] = &probe;
  }
  std::vector<std::optional<PlannedPrediction>> predictions;
  for (const Target& target : targets_) {
    PlannedPrediction prediction;
    for (const auto& [start, probe] : matched[&target]) {
      if (!prediction.segments.empty() && start < prediction.segments.back().elements.end()) continue;
      const Segment& segment = prediction.segments.emplace_back(probe->alignment.value().segment);
      const auto elements = TraitsOf(probe->mark.landmark.type).ElementsIn(target.unit->extent.size);
      prediction.source_depth = std::max(prediction.source_depth, probe->source_depth);
      prediction.share -= (1 - probe->alignment.value().share) * static_cast<double>(segment.elements.size) /
                          static_cast<double>(elements);
    }
    predictions.push_back(prediction.segments.empty() ? std::nullopt : std::optional(std::move(prediction)));
  }
  targets_.clear();
  probes_.clear();
  probe_index_ = {};
  followed_targets_.clear();
  scanned_.clear();
  return predictions;
}

}  // namespace tensormount::pack
