#pragma once

// Statistics on reading and caching.

#include <atomic>
#include <cstdint>

namespace tensormount {

// The counters reported in a mount's .status.json.
struct Counters {
  std::atomic<uint64_t> blocks_decoded = 0;  // Blocks decompressed, hashed, rearranged or computed.
  std::atomic<uint64_t> cache_hits = 0;      // Blocks read back from the disk cache.
  std::atomic<uint64_t> cache_bytes = 0;     // Live data in the disk cache.
  std::atomic<uint64_t> cache_dropped = 0;   // Decoded blocks that could not be saved in the disk cache.
  std::atomic<uint64_t> source_bytes_read = 0;
  std::atomic<uint64_t> errors = 0;  // Reads answered with an error.
};

}  // namespace tensormount
