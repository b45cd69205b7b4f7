#pragma once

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
  // What is added to the disk cache. What is there already is used in every case.
  enum class Filling { kNothing, kNotes, kByPolicy, kEverything };

  // Null: memory only. `queue_bytes` is the part of `memory_bytes` that its queue may take.
  std::function<std::unique_ptr<DiskCache>(uint64_t queue_bytes, Counters&)> open_disk;
  uint64_t memory_bytes = 256 * kMiB;
  Filling filling = Filling::kByPolicy;
};

// When a block goes to the disk cache.
enum class CachePolicy {
  kMemoryOnly,      // Never, and it is not looked for there.
  kOnRequest,       // Only when everything is kept.
  kIfReadAtRandom,  // When it leaves memory with only a part of it read.
  kIfRoom,          // At once, unless the writer is behind, so that readers never wait.
  kAlways,          // It cost far more than writing it, so it is worth waiting for the writer.
};

// Decoded blocks by key: memory first, then the disk cache. Thread-safe.
class BlockCache {
 public:
  using Decode = std::function<Bytes()>;

  BlockCache(const CacheOptions& options, Counters& counters);
  ~BlockCache() { Flush(); }

  // `part` of a block. However many threads ask for the block, one of them decodes it. If that fails, the next tries
  // for itself.
  Bytes Get(const Key& key, Extent part, CachePolicy policy, const std::stop_token& stop, const Decode& decode);
  // Brings the block within quick reach, unless it is there, on its way there, or has just been read to its end.
  void Prefetch(const Key& key, CachePolicy policy, const std::stop_token& stop, const Decode& decode);
  bool IsOnDisk(const Key& key);
  // Whether Get would find it, or wait for it, and not decode it.
  bool Contains(const Key& key, CachePolicy policy) {
    return IsInMemory(key) || (policy != CachePolicy::kMemoryOnly && IsOnDisk(key));
  }
  bool keeps_everything() const { return disk_ && filling_ == CacheOptions::Filling::kEverything; }
  // For a block that was decoded on the way to something else.
  void Put(const Key& key, CachePolicy policy, const Bytes& block);

  // Small findings that spare the next mount work. They live on the disk only, and may be gone at any time.
  std::optional<Bytes> Recall(const Key& key);
  void Remember(const Key& key, Bytes note);

  // For a source whose bytes have proved wrong. Whoever opens it next takes its heir's identity, which has no blocks.
  void Disown(const Key& identity);
  Key HeirOf(Key identity);

  // Returns once the disk cache has everything that is meant for it.
  void Flush();

  uint64_t memory_bytes() const { return memory_bytes_; }

 private:
  struct Flight {
    bool landed = false;
    std::optional<Bytes> block;
  };

  bool IsInMemory(const Key& key);
  std::optional<Bytes> ReadBack(const Key& key, Extent part, CachePolicy policy);
  // From memory, or else decoded. `taken` is how many of its bytes the caller will use.
  Bytes Obtain(const Key& key, uint64_t taken, CachePolicy policy, const std::stop_token& stop, const Decode& decode);
  void Land(const Key& key, const std::optional<Bytes>& block, uint64_t taken);
  void Save(const Key& key, CachePolicy policy, const Bytes& block);
  void SaveEvicted(bool wait);
  bool writes_to_disk() const { return disk_ && filling_ != CacheOptions::Filling::kNothing; }

  const uint64_t memory_bytes_;
  const CacheOptions::Filling filling_;
  Counters& counters_;
  const std::unique_ptr<DiskCache> disk_;
  Mutex mutex_;
  std::condition_variable_any landed_;
  MemoryTier memory_ GUARDED_BY(mutex_);
  RecentKeys read_back_ GUARDED_BY(mutex_);
  std::unordered_map<Key, std::shared_ptr<Flight>, KeyHash> flights_ GUARDED_BY(mutex_);
};

}  // namespace tensormount
