#pragma once

#include "base/threads.h"
#include "cache/block_cache.h"
#include "cache/counters.h"
#include "source/scratch.h"

namespace tensormount {

struct RuntimeOptions {
  CacheOptions cache;
  unsigned threads = std::min(CoreCount(), 16U);  // Each holds a block or two outside `memory=`.
  bool verify = true;
};

// What the sources of one command share. It must outlive every read of them.
struct Runtime {
  explicit Runtime(const RuntimeOptions& options = {})
      : verify(options.verify), threads(options.threads), cache(options.cache, counters), background(threads) {}

  // How far ahead of a sequential reader to decode: work for every thread, but only a part of the memory tier.
  uint64_t lookahead() const { return std::min<uint64_t>(4 * kMiB * threads, cache.memory_bytes() / 4); }

  const bool verify;
  const unsigned threads;
  Counters counters;
  BlockCache cache;
  Scratch scratch;
  BackgroundPool background;  // Last, so that it stops before what its tasks use.
};

}  // namespace tensormount
