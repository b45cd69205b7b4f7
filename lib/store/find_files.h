#pragma once

// Finds the files under the paths that the user named.
//
// The search never enters a tensormount mount, because the mount's daemon may be dead. For a shrunk folder it reads the
// underlying directory tree in the store instead.

#include <span>

#include "store/found_files.h"

namespace tensormount::store {

// Files below this size are not shrunk, because the saving would not cover the overhead of a pack and its metadata.
inline constexpr uint64_t kSmallestFile = kMiB;

// Throws if one of `paths` does not exist, or is inside a store.
void RequireValidPaths(std::span<const std::string> paths, const Path& named_store, const Runtime& runtime);

// Lists the files under `paths`. Follows a symlink only in three cases: the symlink is itself one of `paths`, its
// target is under one of `paths`, or the symlink and its target are in the same Hugging Face cache. `named_store` is
// the value of --store.
Found FindFiles(std::span<const std::string> paths, const Path& named_store, const Runtime& runtime);
// Like FindFiles, but first clears away the temporary files that killed commands left behind. Also resets
// the settings of any folder whose settings file is damaged.
Found CleanUpAndFindFiles(std::span<const std::string> paths, const Path& named_store, const Runtime& runtime);

// Finds all files of one shrunk folder, whether or not it is mounted.
Found FindFilesIn(const FoundFolder& folder, const Runtime& runtime);

// Makes `path` absolute and resolves its symlinks, but stops at a symlink that points into a store.
Path ResolveUserPath(const std::string& path, const Path& named_store);
bool IsStore(const Path& folder);

}  // namespace tensormount::store
