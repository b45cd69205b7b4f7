#pragma once

// Resolves paths through shrunk folders, also when they are not mounted.

#include <map>
#include <optional>

#include "base/file.h"

namespace tensormount::store {

// A path within a shrunk folder.
struct PlaceInShrunkFolder {
  // The real path, in the store.
  Path beneath() const { return inside.empty() ? folder / "files" : folder / "files" / inside; }
  // The path that the user sees while the folder is mounted.
  Path shown() const { return inside.empty() ? point : point / inside; }

  Path point;   // The mount point.
  Path folder;  // The shrunk folder's directory in the store.
  Path inside;  // Relative to the mount point.
};

// Resolves `path`, following symlinks, and returns its place in a shrunk folder if it is in one. A shrunk folder is a
// directory with a note, or a key of `mounted`, which maps mount points to their directories in the store. A store that
// has been moved is looked for at `store`. Throws if the folder's store is not found.
std::optional<PlaceInShrunkFolder> FindShrunkFolder(const Path& path, const Path& store,
                                                    const std::map<Path, Path>& mounted = {});

// The result of FollowUnmounted.
struct Followed {
  Path reached;  // The resolved path, as it would be if every shrunk folder were mounted.
  std::optional<PlaceInShrunkFolder> place;
  // The mount point of the last shrunk folder passed through, even if a symlink led out again. Empty if there was none.
  Path last_point;
};

// Like FindShrunkFolder, but considers only unmounted folders and takes the store from $TENSORMOUNT_STORE.
Followed FollowUnmounted(const Path& path);

}  // namespace tensormount::store
