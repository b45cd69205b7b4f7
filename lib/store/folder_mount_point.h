#pragma once

// Maintains a shrunk folder's mount point: the directory at the folder's original path. While the folder is unmounted,
// that directory holds only a note file, which says where in the store the folder is.

#include "store/shrunk_folder.h"

namespace tensormount::store {

// Creates the directory `point`, and writes a note file in it that gives the location of `folder` in the store.
void MakeMountPoint(const Path& point, const ShrunkFolder& folder);
// Sets the mode of an unmounted mount point to 0444, so that programs do not write into the directory by mistake.
void ProtectMountPoint(const Path& point);
// Deletes the note file that tensormount keeps in the directory `point`, and then the directory too if it is empty.
void RemoveMountPoint(const Path& point);

// Makes the folder ready to be mounted or changed, and returns its mount point. Files that were written into the
// unmounted mount point are moved into the folder. The caller must hold the folder's lock.
Path PrepareFolder(const ShrunkFolder& folder, Runtime& runtime);

// Updates the folder's settings to say that its mount point is now `point`. This is needed after the user renames a
// parent directory. The caller has found the folder's note file at `point`. Throws if `point` is only a copy of the
// real mount point.
void RecordMountPoint(const ShrunkFolder& folder, const Path& point);

// If the folder's settings file is damaged, replaces it with default settings, under which nothing is shrunk in the
// background. If the folder is not mounted, `point` becomes its mount point.
void ResetDamagedSettings(const ShrunkFolder& folder, const Path& point, const Runtime& runtime);

}  // namespace tensormount::store
