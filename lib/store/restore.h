#pragma once

// `restore`: turns shrunk files back into ordinary files. It does the same for the symlinks that earlier releases left
// in place of compressed files.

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
  // True if `restore` found any symlink that an earlier release left in place of a compressed file.
  bool has_links = false;
};

// Replaces each symlink in `found.links`, which an earlier release left in place of a compressed file, with the
// decompressed file. The data comes from `named_store`, or else from the store that the symlink points into. The pack
// is kept, since other symlinks may point to it. Throws before changing anything if a disk has no room for its files.
void RestoreLinks(const Found& found, const Path& named_store, RestoreReport& report, Runtime& runtime, Job& job);

// Throws unless there is enough free space to restore the files in `found.shrunk` that belong to the folder `in`.
void RequireRoomToRestore(const FoundFolder& in, const Found& found);

// Asks the folder's daemon to decompress the folder's files that are in `found.shrunk`, and exempts those files from
// background shrinking.
void RestoreMountedFiles(const ShrunkFolder& folder, const Found& found, RestoreReport& report, Job& job);
// Like RestoreMountedFiles, for a folder that is not mounted. If `in.is_whole` is set, restores every shrunk file in
// the folder. The caller must hold the folder's lock.
void RestoreUnmountedFiles(const FoundFolder& in, const Found& found, RestoreReport& report, Runtime& runtime,
                           Job& job);

}  // namespace tensormount::store
