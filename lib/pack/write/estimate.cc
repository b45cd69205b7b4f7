#include "pack/write/estimate.h"

#include "base/threads.h"
#include "pack/codec/difference.h"

namespace tensormount::pack {
namespace {

struct MatchedUnit {
  Region region;
  // The most similar tensor to use as a delta base. `delta_base.file` is an index into the `bases` argument of
  // EstimateSize. The special value bases.size() means that the tensor is in the file being estimated.
  std::optional<SketchMatch> reference;
  std::optional<PlannedPrediction> prediction;

  // The rough ratio of compressed to original size. Data with no delta base or prediction gets 2, so that
  // it sorts last.
  double share() const {
    if (prediction) return prediction->share;
    return reference ? reference->bits / (8 * NumbersOf(region).width) : 2;
  }
};

std::vector<std::optional<PlannedPrediction>> FindPredictions(const SketchedFile& file,
                                                              std::span<const SketchedFile> bases,
                                                              const SketchIndex& sketch_index,
                                                              const ReadOptions& options) {
  SourceFinder finder(SourceFinder::Ranking::kByTrial, options);
  for (uint32_t base = 0; base < bases.size(); ++base) bases[base].AddAsSources(finder, base);
  for (const SketchedFile::Unit& unit : file.units) {
    const bool has_delta_base = unit.sketch && !sketch_index.Find(*unit.sketch, NumbersOf(unit.region)).empty();
    finder.AddTarget({static_cast<uint32_t>(bases.size()), file.content.get(), &unit.region, unit.landmarks,
                      kMaxChainDepth, has_delta_base, true});
  }
  finder.Search();
  return finder.TakePredictions();
}

std::vector<MatchedUnit> MatchUnits(SketchedFile& file, std::span<const SketchedFile> bases,
                                    const ReadOptions& options) {
  std::map<std::pair<uint64_t, uint64_t>, Numbers> kinds;
  for (const auto& unit : file.units) kinds[{unit.region.kind, unit.region.extent.size}] = NumbersOf(unit.region);
  SketchIndex sketch_index;
  for (uint32_t base = 0; base < bases.size(); ++base) {
    for (const SketchedFile::Unit& unit : bases[base].units) {
      const auto kind = kinds.find({unit.region.kind, unit.region.extent.size});
      if (unit.sketch && kind != kinds.end()) sketch_index.Add({base, &*unit.sketch, unit.depth}, kind->second);
    }
  }
  std::vector<std::optional<PlannedPrediction>> predictions = FindPredictions(file, bases, sketch_index, options);
  std::vector<MatchedUnit> matched;
  for (SketchedFile::Unit& unit : file.units) {
    MatchedUnit& one = matched.emplace_back(MatchedUnit{unit.region});
    if (!unit.sketch) continue;
    std::vector<SketchMatch> found = sketch_index.Find(*unit.sketch, NumbersOf(unit.region));
    std::erase_if(found, [](const SketchMatch& match) { return !MayReferTo(match.delta_base.depth); });
    if (!found.empty()) one.reference = std::ranges::min(found, {}, ScoreOf);
    unit.depth = one.reference ? one.reference->delta_base.depth + 1 : 1;
    std::optional<PlannedPrediction>& prediction = predictions[matched.size() - 1];
    if (prediction && (!one.reference || IsBetter(*prediction, one.share(), one.reference->delta_base.depth))) {
      unit.depth = kDepthOfPrediction + prediction->source_depth;
      one = {unit.region, std::nullopt, std::move(prediction)};
    }
    sketch_index.Add({static_cast<uint32_t>(bases.size()), &*unit.sketch, unit.depth}, NumbersOf(unit.region));
  }
  return matched;
}

struct Trial {
  const MatchedUnit* unit;
  Extent extent;
  double share_alone = 1;
  double share = 1;
  // The file that the sample was encoded against, or the first such file if there were several.
  std::optional<uint32_t> base_file;
};

// Chooses the ranges to test-encode. It sorts the tensors by type and expected compression ratio, and then picks evenly
// spaced ranges. Each class of tensor is thus sampled in proportion to its size.
std::vector<Trial> ChooseTrials(std::vector<MatchedUnit>& units, uint64_t size) {
  std::ranges::stable_sort(units, {}, [](const MatchedUnit& unit) {
    return std::pair(unit.region.dtype != nullptr ? unit.region.dtype->name : "", unit.share());
  });
  const uint64_t count = std::clamp<uint64_t>(size / (8 * kMiB), 24, 64);
  const uint64_t window = std::clamp(std::bit_floor(size / 2048), 32 * kKiB, 256 * kKiB);
  std::vector<Trial> trials;
  uint64_t start = 0;
  for (const MatchedUnit& unit : units) {
    const Extent all = unit.region.extent;
    while (true) {
      const uint64_t at = size / count * trials.size() + size / count / 2;
      if (at >= start + all.size) break;
      const uint64_t offset = std::min((at - start) / window * window, (all.size - std::min(all.size, window)) / 8 * 8);
      trials.push_back({&unit, all.Overlap({all.offset + offset, window})});
    }
    start += all.size;
  }
  return trials;
}

void Try(Trial& trial, const Source& own, std::span<const SketchedFile> bases, const ReadOptions& options) {
  const auto& [region, reference, prediction] = *trial.unit;
  const Bytes bytes = own.Read(trial.extent, options);
  const auto share = [&](const Bytes& stored) {
    return static_cast<double>(stored.size()) / static_cast<double>(bytes.size());
  };
  trial.share_alone = share(Encode(bytes, region.dtype, Goal::kFast).stored);
  trial.share = trial.share_alone;
  if (const auto parts = prediction ? PieceParts::Of(prediction->segments, region, trial.extent) : std::nullopt) {
    const ReadSome read = [&](uint32_t base, Extent extent) {
      trial.base_file = trial.base_file.value_or(base);
      return bases[base].content->Read(extent, options);
    };
    trial.share = std::min(trial.share, share(parts->Encode(bytes.span(), region, read, Goal::kFast, options)));
  }
  if (!reference) return;
  const DeltaBase& delta_base = reference->delta_base;
  trial.base_file = delta_base.file;
  const Source& file = delta_base.file < bases.size() ? *bases[delta_base.file].content : own;
  const Bytes other =
      file.Read({delta_base.sketch->extent.offset + trial.extent.offset - region.extent.offset, bytes.size()}, options);
  trial.share =
      other.text() == bytes.text()
          ? 0
          : std::min(trial.share, share(EncodeDifference(bytes.span(), other.span(), region.dtype, Goal::kFast)));
}

// Estimates the size of the pack's metadata, which is mostly the two copies of the manifest.
uint64_t OverheadOf(const SketchedFile& file) {
  const uint64_t chunks = file.units.size() + file.content->size() / kChunkSize;
  return 2 * (chunks * sizeof(Chunk) + file.units.size() * (sizeof(Sketch) + sizeof(Landmark))) + 2 * kGapSize;
}

}  // namespace

SizeEstimate EstimateSize(SketchedFile& file, std::span<const SketchedFile> bases, const Job& job) {
  std::vector<MatchedUnit> units = MatchUnits(file, bases, job.read);
  std::vector<Trial> trials = ChooseTrials(units, file.content->size());
  ParallelFor(trials.size(), job.threads, [&](size_t index) { Try(trials[index], *file.content, bases, job.read); });

  const double bytes_each = static_cast<double>(file.content->size()) / static_cast<double>(trials.size());
  SizeEstimate estimate{OverheadOf(file), std::vector<uint64_t>(bases.size())};
  for (const Trial& trial : trials) {
    estimate.size += static_cast<uint64_t>(trial.share * bytes_each);
    if (trial.base_file && *trial.base_file < bases.size())
      estimate.saved_bytes[*trial.base_file] += static_cast<uint64_t>((trial.share_alone - trial.share) * bytes_each);
  }
  return estimate;
}

}  // namespace tensormount::pack
