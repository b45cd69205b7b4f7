#pragma once

// Reads and writes the note file in a shrunk folder's mount point. The note gives the folder's location in the store.

#include <optional>

#include "base/file.h"
#include "base/note_name.h"

// The mount point of an unmounted shrunk folder holds only a note: a text file with the path of its data in the store.
namespace tensormount::store {

// The mode of an unmounted mount point. It has no execute (search) bit, so the directory can be listed, but nothing in
// it can be opened or created.
inline constexpr mode_t kMountPointMode = 0444;

// While this object exists, the owner may enter and change the mount point. The destructor sets kMountPointMode again
// on the underlying directory, even if something has been mounted on top of that directory meanwhile.
class UnlockedMountPoint {
 public:
  explicit UnlockedMountPoint(const Path& point);
  ~UnlockedMountPoint();
  UnlockedMountPoint(const UnlockedMountPoint&) = delete;
  UnlockedMountPoint& operator=(const UnlockedMountPoint&) = delete;

 private:
  File folder_;
};

// Writes a note file into the mount point `point`. The note gives the path `folder`, which is the shrunk folder's
// directory in the store.
void WriteNote(const Path& point, const Path& folder);
// Reads the note file in the mount point `point`, and returns the shrunk folder's directory in the store. Returns
// nullopt if `point` has no note file.
std::optional<Path> ReadNote(const Path& point);

// Whether `folder` lies in a store and holds the data behind one of the user's compressed (shrunk) folders.
bool IsFolderInStore(const Path& folder);

// Updates the note file in the mount point `point` after the store has been moved. `folder` is the shrunk folder's new
// directory in the store. Does nothing if the old directory still exists, because the store was then copied and not
// moved. Commands should go on using the original store by default.
void UpdateNote(const Path& point, const Path& folder);

// Returns ".tensormount-UID". A folder on a different disk from the default store gets a store with this name on its
// own disk.
std::string NameOfStoreOnDisk();

}  // namespace tensormount::store
