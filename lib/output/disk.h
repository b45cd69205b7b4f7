#pragma once

#include <functional>

#include "base/file.h"

// Changes to folders, each of which succeeds or throws a SystemError. None follows a symlink at the end of a path.
namespace tensormount::disk {

bool IsFolder(const Path& path);
// With any that are missing above it.
void CreateFolders(const Path& path, mode_t mode);
void Rename(const Path& from, const Path& to);
// The same, but it fails if `to` exists, however lately that was made. A kill may leave a file with both names.
void RenameToNewName(const Path& from, const Path& to);
// Gives each the other's name, in one step. False where the filesystem cannot.
bool Exchange(const Path& a, const Path& b);
void CreateLink(const Path& target, const Path& path);
// For these, it is no error if there is nothing.
void RemoveFile(const Path& path);
void RemoveAll(const Path& path);
// Returns once the disk has the file, or the folder's list of names.
void Sync(const Path& path);
// What is left for ordinary users on the filesystem that holds `path`, or would hold it.
uint64_t FreeBytes(const Path& path);
// `path`, or else the nearest folder above it that exists.
Path NearestExisting(Path path);
// Visits all below `folder` by its relative path. It enters a subfolder if `visit` returns true.
void Walk(const Path& folder, const std::function<bool(const Path&, const struct stat&)>& visit);

}  // namespace tensormount::disk
