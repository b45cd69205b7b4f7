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
  // True if `restore` found any symlink into a store. Earlier releases replaced compressed files with such symlinks.
  bool has_links = false;
};

// Replaces each symlink in `found.links` with the decompressed file. Earlier releases left these symlinks in place of
// compressed files. The data comes from `named_store` if that is set, and otherwise from the store in the symlink's
// target. Packs are kept, since other symlinks may need them. Throws before changing anything if a disk lacks the room.
void RestoreLinks(const Found& found, const Path& named_store, RestoreReport& report, Runtime& runtime, Job& job);

// Throws unless there is enough free space to restore the files in `found.shrunk` that belong to the folder `in`.
void RequireRoomToRestore(const FoundFolder& in, const Found& found);

// Asks the folder's daemon to decompress the folder's files that are in `found.shrunk`, and exempts those files from
// background shrinking.
void RestoreMountedFiles(const ShrunkFolder& folder, const Found& found, RestoreReport& report, Job& job);
// Like RestoreMountedFiles, but for the unmounted folder `in`. If `in.is_whole` is set, restores all of the folder's
// shrunk files, and not only those in `found.shrunk`. The caller must hold the folder's lock.
void RestoreUnmountedFiles(const FoundFolder& in, const Found& found, RestoreReport& report, Runtime& runtime,
                           Job& job);

}  // namespace tensormount::store
