#pragma once

// Decides what each tensor will be encoded against, before any tensor is encoded.

#include "pack/write/bases.h"

namespace tensormount::pack {

// A chunk smaller than this is stored again even if another pack has identical bytes, since the saving is not
// worth a dependency.
inline constexpr uint64_t kMinToCopy = 16 * kKiB;

struct PlannedUnit {
  uint32_t file = 0;
  Region region;
  std::optional<Sketch> sketch;
  std::vector<Landmark> landmarks;
  // At most one of these two is set.
  std::optional<DeltaBase> reference;
  std::optional<PlannedPrediction> prediction;
  // The highest chain depth (see manifest.h) that this tensor's chunks may have. The writer must not exceed it, because
  // the planner computes the depths of dependent tensors from this value.
  int depth = kMaxChainDepth;
};

// What each tensor of a new pack will be encoded against. Files are numbered as in a manifest: first the files being
// packed, and then `base_files`.
struct Plan {
  // Returns the source ranges from which to predict the chunk at `piece`, a byte range within `unit`. Returns nullopt
  // if that chunk will not use Coding::Predicted.
  std::optional<PieceParts> PartsOf(const PlannedUnit& unit, Extent piece) const;

  uint32_t own_files = 0;
  std::vector<PlannedUnit> units;  // In the order of the files.
  std::vector<BaseFile> base_files;
  // The indices of those `base_files` that share data with the files being packed.
  std::set<uint32_t> useful_base_files;
};

Plan MakePlan(const std::vector<FileToPack>& files, const Bases& bases, Runtime& runtime, Job& job);

}  // namespace tensormount::pack
