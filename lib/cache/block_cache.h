#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <unordered_map>

#include "base/file.h"
#include "cache/counters.h"
#include "cache/key.h"
#include "cache/memory_tier.h"

namespace tensormount {

class DiskTier;

struct CacheOptions {
  enum class Filling { kBehindReaders, kCompletely, kNever };

  std::optional<Path> folder;  // None: memory only.
  uint64_t disk_bytes = 4 * kGiB;
  uint64_t memory_bytes = 256 * kMiB;
  Filling filling = Filling::kBehindReaders;
};

// How a block relates to LMDB.
enum class Keeping {
  kMemoryOnly,
  kIfRoom,  // Dropped when the writer is behind, so that readers never wait.
  kAlways,  // Cost far more than writing it: worth waiting for the writer.
};

// Decoded blocks by key: memory first, then LMDB. Thread-safe.
class BlockCache {
 public:
  using Decode = std::function<Bytes()>;

  BlockCache(const CacheOptions& options, Counters& counters);
  ~BlockCache();

  // `part` of a block. However many threads ask for the block, one of them decodes it. If that fails, the next tries
  // for itself.
  Bytes Get(const Key& key, Extent part, Keeping keeping, const std::stop_token& stop, const Decode& decode);
  // Brings the block within quick reach, unless it is there, on its way there, or has just been read to its end.
  void Prefetch(const Key& key, Keeping keeping, const std::stop_token& stop, const Decode& decode);
  bool IsOnDisk(const Key& key);
  // For a block that was decoded on the way to something else.
  void Put(const Key& key, Keeping keeping, const Bytes& block);

  // Small findings that spare the next mount work. They live in LMDB only, and may be gone at any time.
  std::optional<Bytes> Recall(const Key& key);
  void Remember(const Key& key, Bytes note);

  // Returns once LMDB has everything queued for it.
  void Flush();

  uint64_t memory_bytes() const { return options_.memory_bytes; }

 private:
  struct Flight {
    bool landed = false;
    std::optional<Bytes> block;
  };

  bool IsInMemory(const Key& key);
  std::optional<Bytes> ReadBack(const Key& key, Extent part, Keeping keeping);
  // From memory, or else decoded. `taken` is how many of its bytes the caller will use.
  Bytes Obtain(const Key& key, uint64_t taken, Keeping keeping, const std::stop_token& stop, const Decode& decode);
  void Save(const Key& key, Keeping keeping, const Bytes& block);
  bool fills_disk() const { return disk_ && options_.filling != CacheOptions::Filling::kNever; }

  const CacheOptions options_;
  Counters& counters_;
  std::unique_ptr<DiskTier> disk_;

  std::mutex mutex_;
  std::condition_variable_any landed_;
  MemoryTier memory_;
  RecentKeys read_back_;
  std::unordered_map<Key, std::shared_ptr<Flight>, KeyHash> flights_;
};

}  // namespace tensormount
