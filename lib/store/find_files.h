#pragma once

// Finds the files under the paths that the user named.
//
// The walk never enters a tensormount mount, whose daemon may be dead, but reads the tree in the store that backs it.

#include <span>

#include "store/found_files.h"

namespace tensormount::store {

// Shrinking a smaller file would not make up for the overhead of a pack and a record.
inline constexpr uint64_t kSmallestFile = kMiB;

// Throws if one of `paths` does not exist, or is inside a store.
void RequireValidPaths(std::span<const std::string> paths, const Path& named_store, const Runtime& runtime);

// Follows a symlink only if it is one of `paths`, or its target is inside `paths` or in the same Hub cache.
// `named_store` is the value of --store.
Found FindFiles(std::span<const std::string> paths, const Path& named_store, const Runtime& runtime);
// Like FindFiles, but first clears away the temporary files that killed commands left behind.
Found CleanUpAndFindFiles(std::span<const std::string> paths, const Path& named_store, const Runtime& runtime);

// Finds all files of one shrunk folder, whether or not it is mounted.
Found FindFilesIn(const FoundFolder& folder, const Runtime& runtime);

// Makes `path` absolute and resolves its symlinks, but stops at a symlink that points into a store.
Path ResolveUserPath(const std::string& path, const Path& named_store);
bool IsStore(const Path& folder);

}  // namespace tensormount::store
