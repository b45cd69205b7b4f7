#pragma once

#include "store/walk.h"

namespace tensormount::store {

struct Restored {
  Path path;
  Digest sha256{};
  uint64_t size = 0;
};

struct RestoreReport : Omissions {
  std::vector<Restored> restored;
};

// Puts a plain file in the place of each link, from `store` or else from the store that the link names. The store keeps
// its copy, since there may be other links. Throws before it starts if a disk has no room for them all.
RestoreReport Restore(const Found& found, const Store& store, Runtime& runtime, Job& job);

}  // namespace tensormount::store
