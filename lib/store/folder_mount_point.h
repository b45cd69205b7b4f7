#pragma once

// Maintains a shrunk folder's mount point: the directory at the folder's original path. While the folder is unmounted,
// that directory holds only a note file, which says where in the store the folder is.

#include "store/shrunk_folder.h"

namespace tensormount::store {

// Creates the directory `point`, with a note file that refers to `folder`.
void MakeMountPoint(const Path& point, const ShrunkFolder& folder);
// Gives an unmounted mount point its restrictive mode, so that programs do not write into it by mistake.
void ProtectMountPoint(const Path& point);
// Removes the note file, and then the directory if it is empty.
void RemoveMountPoint(const Path& point);

// Makes the folder ready to be mounted or changed, and returns its mount point. Files that were written into the
// unmounted mount point are moved into the folder. The caller must hold the folder's lock.
Path PrepareFolder(const ShrunkFolder& folder, Runtime& runtime);

// Records `point`, where the folder's note file was found, as its mount point. The path changes when a parent directory
// is renamed. Throws if the note is only a copy.
void RecordMountPoint(const ShrunkFolder& folder, const Path& point);

}  // namespace tensormount::store
