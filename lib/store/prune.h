#pragma once

// Removes the packs that no file needs, recoding their dependents where necessary.

#include <set>

#include "store/inventory.h"

namespace tensormount::store {

struct PruneReport {
  std::vector<Item> removed;
  std::vector<Item> recoded;
  int64_t freed_bytes = 0;  // Net of the growth of the recoded packs.
};

// When to recode the dependents of a pack that no file needs, so that the pack can be removed.
enum class Recoding { kWhereWorthwhile, kAlways };

// Removes the packs that no shrunk file needs and that no legacy symlink can point to. The caller must hold the store's
// lock.
PruneReport Prune(const Store& store, Recoding recoding, Runtime& runtime, Job& job);

// Records the user's assurance that no legacy symlink points to these packs any more, so that they can be pruned.
// Throws before changing anything if a known symlink still does.
void DropLinks(const std::set<Digest>& unlinked, const Store& store, Runtime& runtime);

}  // namespace tensormount::store
