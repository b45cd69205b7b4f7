#pragma once

#include "pack/write/bases.h"

// Chooses what each tensor is coded against, before any is.
namespace tensormount::pack {

// Less is not worth depending on a base for.
inline constexpr uint64_t kLeastToCopy = 16 * kKiB;

struct PlannedUnit {
  uint32_t file = 0;
  Region region;
  std::optional<Sketch> sketch;
  std::vector<Landmark> landmarks;
  // At most one of these two.
  std::optional<Relative> reference;
  std::optional<PlannedPrediction> prediction;
  int cost = kHighestCost;  // None of its chunks may cost more, since later units count on that.
};

// Files are numbered as in a manifest: those being packed, and then `base_files`.
struct Plan {
  // For the chunk at `piece` of `unit`. None if it is not to be predicted.
  std::optional<PieceParts> PartsOf(const PlannedUnit& unit, Extent piece) const;

  uint32_t own_files = 0;
  std::vector<PlannedUnit> units;  // In the order of the files.
  std::vector<BaseFile> base_files;
  std::set<uint32_t> useful_base_files;  // Those that have something in common with ours.
};

Plan MakePlan(const std::vector<FileToPack>& files, const Bases& bases, Runtime& runtime, Job& job);

}  // namespace tensormount::pack
