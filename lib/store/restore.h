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
  std::vector<Path> folders;  // Those that are ordinary folders again.
  bool has_links = false;
};

// Puts a plain file in the place of each link, from `named_store` or else from the store that the link names. The store
// keeps its copy, since there may be other links. Throws before it starts if a disk has no room for them all.
void RestoreLinks(const Found& found, const Path& named_store, RestoreReport& report, Runtime& runtime, Job& job);

// Throws unless there is room for the plain bytes of those of `found` that are in this folder.
void RequireRoomToRestore(const FoundFolder& in, const Found& found);

// Makes those files plain, through the folder's daemon. The background then leaves them so.
void RestoreMountedFiles(const ShrunkFolder& folder, const Found& found, RestoreReport& report, Job& job);
// The same while it is not mounted, for all of its files if `is_whole`. It needs the folder's lock.
void RestoreUnmountedFiles(const FoundFolder& in, const Found& found, RestoreReport& report, Runtime& runtime,
                           Job& job);

}  // namespace tensormount::store
