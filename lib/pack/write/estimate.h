#pragma once

#include "pack/write/sketched_file.h"

namespace tensormount::pack {

struct SizeEstimate {
  uint64_t size = 0;                  // Of the pack.
  std::vector<uint64_t> saved_bytes;  // How much larger it would be without each base.
};

// Codes a few dozen samples of `file`, which must have at least a KiB, instead of all of it. Sets its units' costs to
// those that they would have.
SizeEstimate EstimateSize(SketchedFile& file, std::span<const SketchedFile> bases, const Job& job);

}  // namespace tensormount::pack
