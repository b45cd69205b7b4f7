#pragma once

#include <set>

#include "store/inventory.h"

namespace tensormount::store {

struct PruneReport {
  std::vector<Item> removed;
  std::vector<Item> recoded;
  int64_t freed_bytes = 0;  // Less what the recoded ones have grown by.
};

// Removes those files from the store, once nothing that stays rests on them. Throws before it starts if a known link
// leads to one.
PruneReport Prune(const std::set<Digest>& unwanted, const Store& store, Runtime& runtime, Job& job);

}  // namespace tensormount::store
