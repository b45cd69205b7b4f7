#pragma once

// Measures how much of one model is in the block cache, and reads the model into that cache.

#include <vector>

#include "open/opened.h"
#include "source/runtime.h"
#include "source/stream.h"

namespace tensormount {

struct CachedBlock {
  Key key;
  uint64_t size;
};

// Lists the blocks that reading the model would put in the cache, without duplicates. The list is empty if the model
// needs no caching, because it is served straight from its files.
std::vector<CachedBlock> BlocksOf(const Opened& opened);

struct CacheShare {
  uint64_t cached_bytes = 0;
  uint64_t cacheable_bytes = 0;
};
CacheShare MeasureShare(const Opened& opened, Runtime& runtime);

// Reads every block of the model, and returns once the cache has saved them.
void Warm(const Opened& opened, Runtime& runtime, Job& job);

}  // namespace tensormount
