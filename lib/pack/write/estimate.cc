#include "pack/write/estimate.h"

#include "base/threads.h"
#include "pack/codec/difference.h"

namespace tensormount::pack {
namespace {

struct MatchedUnit {
  Region region;
  std::optional<Likeness> reference;  // Its file is a position among the bases, or past them for the unit's own.
};

std::vector<MatchedUnit> MatchUnits(SketchedFile& file, std::span<const SketchedFile> bases) {
  std::map<std::pair<uint64_t, uint64_t>, Numbers> kinds;
  for (const auto& unit : file.units) kinds[{unit.region.kind, unit.region.extent.size}] = NumbersOf(unit.region);
  Relatives relatives;
  for (uint32_t base = 0; base < bases.size(); ++base) {
    for (const SketchedFile::Unit& unit : bases[base].units) {
      const auto kind = kinds.find({unit.region.kind, unit.region.extent.size});
      if (unit.sketch && kind != kinds.end()) relatives.Add({base, &*unit.sketch, unit.cost}, kind->second);
    }
  }
  std::vector<MatchedUnit> matched;
  for (SketchedFile::Unit& unit : file.units) {
    MatchedUnit& one = matched.emplace_back(MatchedUnit{unit.region});
    if (!unit.sketch) continue;
    std::vector<Likeness> found = relatives.Find(*unit.sketch, NumbersOf(unit.region));
    std::erase_if(found, [](const Likeness& likeness) { return likeness.relative.cost == kHighestCost; });
    if (!found.empty()) one.reference = std::ranges::min(found, {}, ScoreOf);
    unit.cost = one.reference ? one.reference->relative.cost + 1 : 1;
    relatives.Add({static_cast<uint32_t>(bases.size()), &*unit.sketch, unit.cost}, NumbersOf(unit.region));
  }
  return matched;
}

struct Trial {
  const MatchedUnit* unit;
  Extent extent;
  double share_alone = 1;
  double share = 1;
};

// Evenly spaced, with the units in order of how well they should shrink, so that each sort gets its due.
std::vector<Trial> ChooseTrials(std::vector<MatchedUnit>& units, uint64_t size) {
  std::ranges::stable_sort(units, {}, [](const MatchedUnit& unit) {
    return std::pair(unit.region.dtype != nullptr ? unit.region.dtype->name : "",
                     unit.reference ? unit.reference->bits : 1000);
  });
  const uint64_t count = std::clamp<uint64_t>(size / (8 * kMiB), 24, 64);
  const uint64_t window = std::clamp(std::bit_floor(size / 2048), 32 * kKiB, 256 * kKiB);
  std::vector<Trial> trials;
  uint64_t start = 0;
  for (const MatchedUnit& unit : units) {
    const Extent all = unit.region.extent;
    for (uint64_t at = 0; (at = size / count * trials.size() + size / count / 2) < start + all.size;) {
      const uint64_t offset = std::min((at - start) / window * window, (all.size - std::min(all.size, window)) / 8 * 8);
      trials.push_back({&unit, all.Overlap({all.offset + offset, window})});
    }
    start += all.size;
  }
  return trials;
}

void Try(Trial& trial, const Source& own, std::span<const SketchedFile> bases, const ReadOptions& options) {
  const auto& [region, reference] = *trial.unit;
  const Bytes bytes = own.Read(trial.extent, options);
  const auto share = [&](const Bytes& stored) {
    return static_cast<double>(stored.size()) / static_cast<double>(bytes.size());
  };
  trial.share = trial.share_alone = share(Encode(bytes, region.dtype, Goal::kFast).stored);
  if (!reference) return;
  const Relative& relative = reference->relative;
  const Source& file = relative.file < bases.size() ? *bases[relative.file].content : own;
  const Bytes other =
      file.Read({relative.sketch->extent.offset + trial.extent.offset - region.extent.offset, bytes.size()}, options);
  trial.share =
      other.text() == bytes.text()
          ? 0
          : std::min(trial.share, share(EncodeDifference(bytes.span(), other.span(), region.dtype, Goal::kFast)));
}

// The manifest, twice.
uint64_t OverheadOf(const SketchedFile& file) {
  const uint64_t chunks = file.units.size() + file.content->size() / kChunkSize;
  return 2 * (chunks * sizeof(Chunk) + file.units.size() * sizeof(Sketch)) + 2 * kGapSize;
}

}  // namespace

SizeEstimate EstimateSize(SketchedFile& file, std::span<const SketchedFile> bases, const Job& job) {
  std::vector<MatchedUnit> units = MatchUnits(file, bases);
  std::vector<Trial> trials = ChooseTrials(units, file.content->size());
  ParallelFor(trials.size(), job.threads, [&](size_t index) { Try(trials[index], *file.content, bases, job.read); });

  const double bytes_each = static_cast<double>(file.content->size()) / static_cast<double>(trials.size());
  SizeEstimate estimate{OverheadOf(file), std::vector<uint64_t>(bases.size())};
  for (const Trial& trial : trials) {
    estimate.size += static_cast<uint64_t>(trial.share * bytes_each);
    if (const auto& reference = trial.unit->reference; reference && reference->relative.file < bases.size()) {
      estimate.saved_bytes[reference->relative.file] +=
          static_cast<uint64_t>((trial.share_alone - trial.share) * bytes_each);
    }
  }
  return estimate;
}

}  // namespace tensormount::pack
