#pragma once

#include <list>
#include <optional>
#include <unordered_map>

#include "base/bytes.h"
#include "cache/key.h"

namespace tensormount {

// The most recently used blocks, within a budget. The newest always stays, however large. Not thread-safe.
class MemoryTier {
 public:
  explicit MemoryTier(uint64_t budget) : budget_(budget) {}

  bool Contains(const Key& key) const { return places_.contains(key); }
  std::optional<Bytes> Get(const Key& key);
  void Put(const Key& key, const Bytes& block);

 private:
  using Entries = std::list<std::pair<Key, Bytes>>;

  const uint64_t budget_;
  uint64_t used_ = 0;
  Entries entries_;  // Newest first.
  std::unordered_map<Key, Entries::iterator, KeyHash> places_;
};

}  // namespace tensormount
