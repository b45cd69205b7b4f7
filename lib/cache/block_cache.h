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
  // What to write to the disk cache. kNotes writes only small results, such as the fact that a checksum passed.
  // kByPolicy also writes blocks, as each block's CachePolicy directs. Reading from the disk cache is not affected.
  enum class Filling { kNothing, kNotes, kByPolicy, kEverything };

  // A function that opens the disk cache. Leave it null to cache in memory only. `queue_bytes` is the part of
  // `memory_bytes` that the disk cache's write queue may use.
  std::function<std::unique_ptr<DiskCache>(uint64_t queue_bytes, Counters&)> open_disk;
  uint64_t memory_bytes = 256 * kMiB;
  Filling filling = Filling::kByPolicy;
};

// Says whether and when a decoded block is written to the disk cache.
enum class CachePolicy {
  // Never write the block to the disk cache, and never look for it there.
  kMemoryOnly,
  // Write the block to the disk cache only if the cache's mode is Filling::kEverything.
  kOnRequest,
  // Write the block to the disk cache if it is evicted from memory after being only partly read.
  kIfReadAtRandom,
  // Queue the block for the disk cache at once. If the queue is full, skip the block, so that readers never wait.
  kIfRoom,
  // Queue the block for the disk cache at once, waiting for room if necessary. Use this when decoding is far slower
  // than writing.
  kAlways,
};

// Caches decoded blocks by key. A lookup tries memory first, and then the disk cache. Thread-safe.
class BlockCache {
 public:
  using Decode = std::function<Bytes()>;

  BlockCache(const CacheOptions& options, Counters& counters);
  ~BlockCache() { Flush(); }

  // Returns `part` of a block. If several threads ask for the same block, one decodes it and the others wait. If the
  // decode fails, the next waiting thread calls its own `decode`.
  Bytes Get(const Key& key, Extent part, CachePolicy policy, const std::stop_token& stop, const Decode& decode);
  // Prepares a block that will be needed soon. A block that is in the disk cache is read into the kernel's page cache,
  // and any other block is decoded. Does nothing if the block is in memory, is being decoded, or was recently read in
  // full.
  void Prefetch(const Key& key, CachePolicy policy, const std::stop_token& stop, const Decode& decode);
  bool IsOnDisk(const Key& key);
  // Returns true if the block is cached or is already being decoded. Get would then not need to call its `decode`.
  bool Contains(const Key& key, CachePolicy policy) {
    return IsInMemory(key) || (policy != CachePolicy::kMemoryOnly && IsOnDisk(key));
  }
  bool keeps_everything() const { return disk_ && filling_ == CacheOptions::Filling::kEverything; }
  // Caches a block that was decoded as a by-product of other work.
  void Put(const Key& key, CachePolicy policy, const Bytes& block);

  // These read and write notes. A note is a small result that saves work for the next mount, such as the fact that a
  // checksum passed. Notes are kept only in the disk cache, which may drop them at any time.
  std::optional<Bytes> GetNote(const Key& key);
  void PutNote(const Key& key, Bytes note);

  // These stop later opens from using a source's cached blocks once its bytes have turned out to be wrong. When opening
  // a source, derive its block keys from CurrentGenerationOf(identity). Normally that call returns `identity`
  // unchanged. After Invalidate(identity), the call returns a new key, so the old blocks are no longer found.
  void Invalidate(const Key& identity);
  Key CurrentGenerationOf(Key identity);

  // Blocks until all pending writes have reached the disk cache.
  void Flush();

  uint64_t memory_bytes() const { return memory_bytes_; }

 private:
  // A decode in progress. Other threads can wait for `is_finished`. If the decode succeeded, `block` holds the result.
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
