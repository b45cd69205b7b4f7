#pragma once

// Removes the packs that no file needs. Packs that are stored as differences from such a pack are recompressed first.

#include <set>

#include "store/inventory.h"

namespace tensormount::store {

struct PruneReport {
  std::vector<Item> removed;
  std::vector<Item> recoded;
  int64_t freed_bytes = 0;  // The size of the removed packs, minus the growth of the recompressed packs.
};

// When to remove an unused pack that is still the delta base of other packs. Removing it takes work, because those
// other packs must first be recompressed without it.
enum class Recoding { kWhereWorthwhile, kAlways };

// Removes the packs that no shrunk file needs. Earlier releases replaced compressed files with symlinks into the store,
// so a pack is also kept if such a symlink may still need it. The caller must hold the store's lock.
PruneReport Prune(const Store& store, Recoding recoding, Runtime& runtime, Job& job);

// Allows the packs in `unlinked` to be pruned. Earlier releases replaced compressed files with symlinks into the store,
// and a pack is kept while such a symlink may need it. Call this when the user declares that those symlinks are gone.
// Throws before changing anything if a known symlink still needs one of the packs.
void DropLinks(const std::set<Digest>& unlinked, const Store& store, Runtime& runtime);

}  // namespace tensormount::store
