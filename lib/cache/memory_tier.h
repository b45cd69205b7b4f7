#pragma once

#include <list>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/bytes.h"
#include "cache/recent_keys.h"

namespace tensormount {

// The most recently used blocks, within a budget. The newest always stays, however large. Not thread-safe.
//
// A block whose bytes have all been handed out is spent: the kernel has them now. Only the last few of those are kept,
// so that a stream goes round a few warm buffers and leaves the budget to blocks that are still wanted.
class MemoryTier {
 public:
  explicit MemoryTier(uint64_t budget) : budget_(budget) {}

  bool Contains(const Key& key) const { return places_.contains(key); }
  // So that a hint which has been overtaken by its reader is not acted on.
  bool WasSpentLately(const Key& key) const { return lately_spent_.Contains(key); }
  // `taken` is how many of its bytes the caller will use.
  std::optional<Bytes> Get(const Key& key, uint64_t taken);
  void Put(const Key& key, const Bytes& block);

  // If the block has to leave before it is spent, TakeEvicted will have it.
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
  Queue wanted_;
  Queue spent_;
  RecentKeys lately_spent_;
  std::vector<std::pair<Key, Bytes>> evicted_;
  std::unordered_map<Key, std::list<Entry>::iterator, KeyHash> places_;
};

}  // namespace tensormount
