#pragma once

#include <set>

#include "store/inventory.h"

namespace tensormount::store {

struct PruneReport {
  std::vector<Item> removed;
  std::vector<Item> recoded;
  int64_t freed_bytes = 0;  // Less what the recoded ones have grown by.
};

// What to do about a pack that no file needs, when others rest on it.
enum class Recoding { kWhereItPays, kAlways };

// Removes the packs that no shrunk folder needs and no link may lead to. It needs the store's lock.
PruneReport Prune(const Store& store, Recoding recoding, Runtime& runtime, Job& job);

// Takes the user's word that no link leads to these any more. Throws before it starts if a known one does.
void DropLinks(const std::set<Digest>& unlinked, const Store& store, Runtime& runtime);

}  // namespace tensormount::store
