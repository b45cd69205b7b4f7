#pragma once

// Disk usage, as `du` counts it.

#include <sys/stat.h>

#include "base/bytes.h"
#include "base/numbers.h"

namespace tensormount::store {

inline uint64_t DiskUsageOf(const struct stat& status) { return static_cast<uint64_t>(status.st_blocks) * 512; }
// Estimates the disk usage of a file of `size` bytes.
inline uint64_t DiskUsageFor(uint64_t size) { return RoundUp(size, 4 * kKiB); }

// The disk usage of the JSON metadata file that each shrunk file has. The metadata fits in one disk block.
inline constexpr uint64_t kRecordDiskUsage = 4 * kKiB;

}  // namespace tensormount::store
