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

// A pack that no file needs may still be the delta base of other packs, and can be removed only after those have been
// recompressed without it. This says when to do that.
enum class Recoding { kWhereWorthwhile, kAlways };

// Removes the packs that no shrunk file needs. A pack is kept if it may be the target of a symlink that an earlier
// release left in place of a compressed file. The caller must hold the store's lock.
PruneReport Prune(const Store& store, Recoding recoding, Runtime& runtime, Job& job);

// Allows the packs in `unlinked` to be pruned. The user has declared that none of the symlinks that earlier releases
// left in place of compressed files points to these packs any more. Throws before changing anything if a known symlink
// still does.
void DropLinks(const std::set<Digest>& unlinked, const Store& store, Runtime& runtime);

}  // namespace tensormount::store
