#pragma once

// Moves a user's folder into the store, and back out.
//
// At every moment the folder's path is either the complete folder, or a mount point with a note file that says where in
// the store the folder is.

#include "store/shrunk_folder.h"

namespace tensormount::store {

// Moves the directory `settings.path` into the store, and leaves a mount point in its place.
ShrunkFolder MoveIntoStore(const FolderSettings& settings, const Store& store, Runtime& runtime);

// Moves the folder out of the store and back to its original path. The folder must have no shrunk files left, and the
// caller must hold its lock.
void MoveOutOfStore(const ShrunkFolder& folder, Runtime& runtime);
// Changes the folder's mount point to `path`, which must not exist. The caller must hold the folder's lock.
void ChangeMountPoint(const ShrunkFolder& folder, const Path& path, Runtime& runtime);

// Deletes the remains of folders that killed commands left half created or half removed. The caller must hold the
// store's lock.
void RemoveUnusedFolders(const Store& store);

}  // namespace tensormount::store
