#pragma once

// The cache of decoded blocks: a memory tier in front of an optional disk cache.

#include <condition_variable>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <unordered_map>

#include "base/mutex.h"
#include "cache/counters.h"
#include "cache/disk_cache.h"
#include "cache/key.h"
#include "cache/memory_tier.h"

namespace tensormount {

struct CacheOptions {
  // Which entries are written to the disk cache. Existing entries are read whatever the setting.
  enum class Filling { kNothing, kNotes, kByPolicy, kEverything };

  // Opens the disk cache, or is null to cache in memory only. `queue_bytes` is the part of `memory_bytes` that the disk
  // cache's write queue may use.
  std::function<std::unique_ptr<DiskCache>(uint64_t queue_bytes, Counters&)> open_disk;
  uint64_t memory_bytes = 256 * kMiB;
  Filling filling = Filling::kByPolicy;
};

// When a decoded block is written to the disk cache.
enum class CachePolicy {
  kMemoryOnly,      // Never, and the disk cache is not searched for the block.
  kOnRequest,       // Only with Filling::kEverything.
  kIfReadAtRandom,  // When the block is evicted from memory after being only partly read.
  kIfRoom,          // Immediately, but not if the write queue is full, so that readers never wait.
  kAlways,          // Immediately, waiting for room in the queue: decoding costs far more than writing.
};

// Decoded blocks by key: memory first, then the disk cache. Thread-safe.
class BlockCache {
 public:
  using Decode = std::function<Bytes()>;

  BlockCache(const CacheOptions& options, Counters& counters);
  ~BlockCache() { Flush(); }

  // Returns `part` of a block. If several threads ask for the same block, one decodes it and the others wait. If that
  // decode fails, the next waiting thread tries its own.
  Bytes Get(const Key& key, Extent part, CachePolicy policy, const std::stop_token& stop, const Decode& decode);
  // Decodes the block or has the disk cache read it ahead. Does nothing if the block is already in memory, is being
  // decoded, or has just been read to its end.
  void Prefetch(const Key& key, CachePolicy policy, const std::stop_token& stop, const Decode& decode);
  bool IsOnDisk(const Key& key);
  // Whether Get would return the block without decoding it, because it is cached or another thread is decoding it.
  bool Contains(const Key& key, CachePolicy policy) {
    return IsInMemory(key) || (policy != CachePolicy::kMemoryOnly && IsOnDisk(key));
  }
  bool keeps_everything() const { return disk_ && filling_ == CacheOptions::Filling::kEverything; }
  // Caches a block that was decoded as a by-product of other work.
  void Put(const Key& key, CachePolicy policy, const Bytes& block);

  // Read and write notes: small results, such as a passed check, that save work for the next mount. Notes are kept only
  // in the disk cache, which may drop them at any time.
  std::optional<Bytes> GetNote(const Key& key);
  void PutNote(const Key& key, Bytes note);

  // Invalidate drops the cached blocks of a source whose bytes turned out to be wrong. CurrentGenerationOf
  // returns the identity to use when opening a source: `identity` itself or, after Invalidate, a new cache generation
  // with no blocks.
  void Invalidate(const Key& identity);
  Key CurrentGenerationOf(Key identity);

  // Blocks until all pending writes have reached the disk cache.
  void Flush();

  uint64_t memory_bytes() const { return memory_bytes_; }

 private:
  // A decode in progress, which other threads can wait for. `is_finished` is set when it ends, and `block` if it
  // succeeded.
  struct PendingDecode {
    bool is_finished = false;
    std::optional<Bytes> block;
  };

  bool IsInMemory(const Key& key);
  std::optional<Bytes> ReadFromDisk(const Key& key, Extent part, CachePolicy policy);
  // Returns the block from memory, or else decodes it. `bytes_used` is the number of bytes that the caller will use.
  Bytes GetOrDecode(const Key& key, uint64_t bytes_used, CachePolicy policy, const std::stop_token& stop,
                    const Decode& decode);
  void FinishDecode(const Key& key, const std::optional<Bytes>& block, uint64_t bytes_used);
  void Save(const Key& key, CachePolicy policy, const Bytes& block);
  void SaveEvicted(bool wait);
  bool writes_to_disk() const { return disk_ && filling_ != CacheOptions::Filling::kNothing; }

  const uint64_t memory_bytes_;
  const CacheOptions::Filling filling_;
  Counters& counters_;
  const std::unique_ptr<DiskCache> disk_;
  Mutex mutex_;
  std::condition_variable_any decode_finished_;
  MemoryTier memory_ GUARDED_BY(mutex_);
  RecentKeys recent_disk_hits_ GUARDED_BY(mutex_);
  std::unordered_map<Key, std::shared_ptr<PendingDecode>, KeyHash> pending_ GUARDED_BY(mutex_);
};

}  // namespace tensormount
