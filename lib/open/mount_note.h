#pragma once

// Resolves paths through shrunk folders, also when they are not mounted.

#include <map>
#include <optional>

#include "base/file.h"
#include "base/note_name.h"

// The mount point of an unmounted shrunk folder holds only a note: a text file with the path of its data in the store.
namespace tensormount::store {

// Without search permission, the mount point can be listed, but nothing in it can be opened or created.
inline constexpr mode_t kMountPointMode = 0444;

// While this object exists, the owner may enter and change the mount point. The mode is restored on the underlying
// directory, even if something has been mounted on it meanwhile.
class UnlockedMountPoint {
 public:
  explicit UnlockedMountPoint(const Path& point);
  ~UnlockedMountPoint();
  UnlockedMountPoint(const UnlockedMountPoint&) = delete;
  UnlockedMountPoint& operator=(const UnlockedMountPoint&) = delete;

 private:
  File folder_;
};

// Writes the note in the mount point `point`. `folder` is the shrunk folder's directory in the store.
void WriteNote(const Path& point, const Path& folder);
// Returns the store directory that the note in `point` names, or nullopt if there is no note.
std::optional<Path> ReadNote(const Path& point);

// Points the note at `folder` after the store has moved. If the directory that the note names still exists, `folder` is
// only a copy: the note is left alone, so commands that name no store go on using the original.
void UpdateNote(const Path& point, const Path& folder);

// The directory name for a store that is created on the same disk as its shrunk folders.
std::string NameOfStoreOnDisk();

struct PlaceInShrunkFolder {
  Path beneath() const { return inside.empty() ? folder / "files" : folder / "files" / inside; }
  Path shown() const { return inside.empty() ? point : point / inside; }

  Path point;
  Path folder;  // The shrunk folder's directory in the store.
  Path inside;
};

// Resolves `path`, following symlinks, and returns its place in a shrunk folder if it is in one. A shrunk folder is a
// directory with a note, or a key of `mounted`, which maps mount points to their directories in the store. A store that
// has been moved is looked for at `store`. Throws if the folder's store is not found.
std::optional<PlaceInShrunkFolder> FindShrunkFolder(const Path& path, const Path& store,
                                                    const std::map<Path, Path>& mounted = {});

struct Followed {
  Path reached;  // The resolved path, as it would be if every shrunk folder were mounted.
  std::optional<PlaceInShrunkFolder> place;
  // The mount point of the last shrunk folder passed through, even if a symlink led out again. Empty if there was none.
  Path last_point;
};

// Like FindShrunkFolder, but considers only unmounted folders and takes the store from $TENSORMOUNT_STORE.
Followed FollowUnmounted(const Path& path);

}  // namespace tensormount::store
