#pragma once

#include "store/shrunk_folder.h"

// Moves a folder into the store and out of it. At every moment its path is either the whole folder, or a mount point
// whose note leads to that.
namespace tensormount::store {

// `settings.path` is the folder.
ShrunkFolder TakeIn(const FolderSettings& settings, const Store& store, Runtime& runtime);

// These need the folder's lock.

// Makes it ready to be mounted or worked on, and returns its mount point. What has been written there is taken in.
Path Prepare(const ShrunkFolder& folder, Runtime& runtime);
// For one that has no shrunk files any more.
void GiveBack(const ShrunkFolder& folder, Runtime& runtime);
// Gives it another mount point, which must not exist.
void Move(const ShrunkFolder& folder, const Path& path, Runtime& runtime);

// For a folder whose note has been found at `point`, where a folder above it may have been renamed.
void NoteMountPoint(const ShrunkFolder& folder, const Path& point);

// What killed commands have left of folders that are not in use. It needs the store's lock.
void RemoveUnusedFolders(const Store& store);

}  // namespace tensormount::store
