#pragma once

// `restore`: turns shrunk files and legacy symlinks back into plain files.

#include "store/find_files.h"

namespace tensormount::store {

struct Restored {
  Path path;
  Digest sha256{};
  uint64_t size = 0;
};

struct RestoreReport : Problems {
  std::vector<Restored> restored;
  std::vector<Path> folders;  // The shrunk folders that have become ordinary directories again.
  bool has_links = false;     // The paths included legacy symlinks.
};

// Replaces each legacy symlink with a plain file, read from `named_store` or else from the store that the symlink
// points into. The pack is kept, since other symlinks may point to it. Throws before changing anything if a disk has no
// room for all the files.
void RestoreLinks(const Found& found, const Path& named_store, RestoreReport& report, Runtime& runtime, Job& job);

// Throws unless there is enough free space to restore the shrunk files of `found` that are in the folder `in`.
void RequireRoomToRestore(const FoundFolder& in, const Found& found);

// Asks the folder's daemon to make the shrunk files of `found` plain, and exempts them from background shrinking.
void RestoreMountedFiles(const ShrunkFolder& folder, const Found& found, RestoreReport& report, Job& job);
// Like RestoreMountedFiles, for a folder that is not mounted. Restores all of its files if `in.is_whole`. The caller
// must hold the folder's lock.
void RestoreUnmountedFiles(const FoundFolder& in, const Found& found, RestoreReport& report, Runtime& runtime,
                           Job& job);

}  // namespace tensormount::store
