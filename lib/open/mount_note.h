#pragma once

// Reads and writes the note in a shrunk folder's mount point.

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

// Whether `folder` is a shrunk folder's directory in a store.
bool IsFolderInStore(const Path& folder);

// Points the note at `folder` after the store has moved. If the directory that the note names still exists, `folder` is
// only a copy: the note is left alone, so commands that name no store go on using the original.
void UpdateNote(const Path& point, const Path& folder);

// The directory name for a store that is created on the same disk as its shrunk folders.
std::string NameOfStoreOnDisk();

}  // namespace tensormount::store
