#pragma once

// Estimates the size of a pack without writing it.

#include "pack/write/sketched_file.h"

namespace tensormount::pack {

struct SizeEstimate {
  uint64_t size = 0;                  // The size of the pack in bytes.
  std::vector<uint64_t> saved_bytes;  // For each base, how much larger the pack would be without it.
};

// Encodes a few dozen samples of `file`, which must be at least 1 KiB long. Also sets the chain depth of each of its
// units to the depth that the unit would have in the pack.
SizeEstimate EstimateSize(SketchedFile& file, std::span<const SketchedFile> bases, const Job& job);

}  // namespace tensormount::pack
