#pragma once

// Resolves paths that pass through shrunk folders, even if those folders are not mounted.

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
  Path inside;  // The path relative to `point`.
};

// Resolves `path`, following symlinks. If the result is inside a shrunk folder, returns that folder and the path within
// it. Unmounted shrunk folders are recognised by the note file in their mount points. Mounted folders are recognised
// only if they are in `mounted`, which maps each mount point to the folder's directory in the store. `store` may give
// the new location of a store that has been moved. Throws if the folder's store is not found.
std::optional<PlaceInShrunkFolder> FindShrunkFolder(const Path& path, const Path& store,
                                                    const std::map<Path, Path>& mounted = {});

// The result of FollowUnmounted.
struct Followed {
  Path reached;  // The resolved path, as it would be if every shrunk folder were mounted.
  std::optional<PlaceInShrunkFolder> place;
  // The mount point of the last shrunk folder that the path passed through, even if a symlink then led out of that
  // folder. Empty if the path passed through no shrunk folder.
  Path last_point;
};

// Like FindShrunkFolder, but considers only unmounted folders and takes the store from $TENSORMOUNT_STORE.
Followed FollowUnmounted(const Path& path);

}  // namespace tensormount::store
