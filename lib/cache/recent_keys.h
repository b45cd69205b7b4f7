#pragma once

// A small, approximate set of recently seen keys.

#include <utility>
#include <vector>

#include "cache/key.h"

namespace tensormount {

// Remembers about the last thousand keys, in fixed memory. Not thread-safe.
class RecentKeys {
 public:
  bool Contains(const Key& key) const { return slots_[SlotOf(key)] == key; }
  // Returns false if the key was already present.
  bool Add(const Key& key) { return std::exchange(slots_[SlotOf(key)], key) != key; }

 private:
  size_t SlotOf(const Key& key) const { return KeyHash()(key) % slots_.size(); }

  std::vector<Key> slots_ = std::vector<Key>(1024);
};

}  // namespace tensormount
