#pragma once

// Chooses the delta base or prediction source of each tensor, before any tensor is encoded.

#include "pack/write/bases.h"

namespace tensormount::pack {

// Copying fewer bytes than this is not worth a dependency on a base.
inline constexpr uint64_t kMinToCopy = 16 * kKiB;

struct PlannedUnit {
  uint32_t file = 0;
  Region region;
  std::optional<Sketch> sketch;
  std::vector<Landmark> landmarks;
  // At most one of these two is set.
  std::optional<DeltaBase> reference;
  std::optional<PlannedPrediction> prediction;
  // The highest chain depth (see manifest.h) that the unit's chunks may have. Later units rely on this bound.
  int depth = kMaxChainDepth;
};

// Files are numbered as in a manifest: those being packed, and then `base_files`.
struct Plan {
  // Returns the prediction sources for the chunk at `piece` of `unit`, or nullopt if that chunk is not to be predicted.
  std::optional<PieceParts> PartsOf(const PlannedUnit& unit, Extent piece) const;

  uint32_t own_files = 0;
  std::vector<PlannedUnit> units;  // In the order of the files.
  std::vector<BaseFile> base_files;
  std::set<uint32_t> useful_base_files;  // Indices of the base files that share data with the files being packed.
};

Plan MakePlan(const std::vector<FileToPack>& files, const Bases& bases, Runtime& runtime, Job& job);

}  // namespace tensormount::pack
