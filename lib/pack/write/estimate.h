#pragma once

// Estimates the size of a pack without writing it.

#include "pack/write/sketched_file.h"

namespace tensormount::pack {

struct SizeEstimate {
  uint64_t size = 0;                  // The size of the pack in bytes.
  std::vector<uint64_t> saved_bytes;  // For each delta base, how many bytes larger the pack would be without that base.
};

// Estimates the packed size of `file` by encoding a few dozen samples. `file` must be at least 1 KiB long. Also sets
// the `depth` of each of `file.units` to the chain depth (see manifest.h) that it would have in the pack.
SizeEstimate EstimateSize(SketchedFile& file, std::span<const SketchedFile> bases, const Job& job);

}  // namespace tensormount::pack
