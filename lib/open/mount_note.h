#pragma once

#include <map>
#include <optional>

#include "base/file.h"
#include "base/note_name.h"

// All that an unmounted shrunk folder holds is a note, which leads to its files in the store.
namespace tensormount::store {

// Its names can be listed, and nothing else works.
inline constexpr mode_t kMountPointMode = 0444;

// While it exists, the owner may enter and change a mount point, even if something is mounted on it meanwhile.
class UnlockedMountPoint {
 public:
  explicit UnlockedMountPoint(const Path& point);
  ~UnlockedMountPoint();
  UnlockedMountPoint(const UnlockedMountPoint&) = delete;
  UnlockedMountPoint& operator=(const UnlockedMountPoint&) = delete;

 private:
  File folder_;
};

// `folder` is the shrunk folder's own in the store.
void WriteNote(const Path& point, const Path& folder);
// The folder that it names. None if there is no note.
std::optional<Path> ReadNote(const Path& point);

// For a store that has been moved. While the one that the note names is still there, `folder` is only a copy of that,
// and commands that name no store go on using the original.
void UpdateNote(const Path& point, const Path& folder);

// The name of a store that is made on the disk of the folders that it holds.
std::string NameOfStoreOnDisk();

struct PlaceInShrunkFolder {
  Path beneath() const { return inside.empty() ? folder / "files" : folder / "files" / inside; }
  Path shown() const { return inside.empty() ? point : point / inside; }

  Path point;
  Path folder;  // In the store.
  Path inside;
};

// Follows `path` and its symlinks into a shrunk folder: one that has a note, or one of `mounted`, which gives the
// folder in the store for each mount point. A store that has been moved is looked for at `store`. Throws if it is not
// found.
std::optional<PlaceInShrunkFolder> FindShrunkFolder(const Path& path, const Path& store,
                                                    const std::map<Path, Path>& mounted = {});

struct Followed {
  Path reached;  // As it would be with every folder mounted.
  std::optional<PlaceInShrunkFolder> place;
  Path last_point;  // Of the last shrunk folder on the way, which a symlink may have led out of. Empty for none.
};

// The same for one that is not mounted, with $TENSORMOUNT_STORE.
Followed FollowUnmounted(const Path& path);

}  // namespace tensormount::store
