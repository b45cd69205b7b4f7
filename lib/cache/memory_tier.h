#pragma once

// The in-memory tier of the block cache.

#include <list>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/bytes.h"
#include "cache/recent_keys.h"

namespace tensormount {

// An LRU cache of blocks with a byte budget. The newest block is always kept, however large. Not thread-safe.
//
// A block is "spent" once all of its bytes have been read. The kernel's page cache then has those bytes, so the block
// is unlikely to be needed again. Only the last few spent blocks are kept. A sequential read therefore reuses a few
// buffers that are warm in the CPU cache, and leaves the rest of the budget to unread blocks.
class MemoryTier {
 public:
  explicit MemoryTier(uint64_t budget) : budget_(budget) {}

  bool Contains(const Key& key) const { return entries_by_key_.contains(key); }
  // Whether all of the block's bytes were read recently, in which case prefetching it again would be wasted.
  bool WasSpentRecently(const Key& key) const { return recently_spent_.Contains(key); }
  // `bytes_used` is the number of the block's bytes that the caller will use.
  std::optional<Bytes> Get(const Key& key, uint64_t bytes_used);
  void Put(const Key& key, const Bytes& block);

  // Marks a block as worth saving to disk. TakeEvicted returns the marked blocks that were evicted only partly read.
  void SaveIfEvicted(const Key& key);
  std::vector<std::pair<Key, Bytes>> TakeEvicted() { return std::exchange(evicted_, {}); }
  void EvictAll();

 private:
  struct Entry {
    Key key;
    Bytes block;
    uint64_t unread;
    bool is_saved_if_evicted = false;
  };
  struct Queue {
    std::list<Entry> entries;  // Newest first.
    uint64_t bytes = 0;
  };

  void DropOldest(Queue& queue);

  const uint64_t budget_;
  Queue unread_;
  Queue spent_;
  RecentKeys recently_spent_;
  std::vector<std::pair<Key, Bytes>> evicted_;
  std::unordered_map<Key, std::list<Entry>::iterator, KeyHash> entries_by_key_;
};

}  // namespace tensormount
