#pragma once

// Filesystem operations that succeed or throw a SystemError. None follows a symlink in a path's last component.

#include <functional>

#include "base/file.h"

namespace tensormount::disk {

bool IsFolder(const Path& path);
// Creates the directory and any missing parents, like `mkdir -p`.
void CreateFolders(const Path& path, mode_t mode);
void Rename(const Path& from, const Path& to);
// Like Rename, but fails if `to` exists. It uses RENAME_NOREPLACE or, failing that, link() and unlink(). If neither
// is available, the check for `to` is not atomic. If the process is killed between link() and unlink(), the file
// keeps both names.
void RenameToNewName(const Path& from, const Path& to);
// Atomically swaps two paths. Returns false if the filesystem does not support that.
bool Exchange(const Path& a, const Path& b);
void CreateLink(const Path& target, const Path& path);
// Both functions succeed if the path does not exist.
void RemoveFile(const Path& path);
void RemoveAll(const Path& path);
// Calls fsync on a file or directory.
void Sync(const Path& path);
// The space available to unprivileged users on the filesystem that holds `path`, or would hold it once created.
uint64_t FreeBytes(const Path& path);
// Returns `path` if it exists, and otherwise its nearest ancestor that does.
Path NearestExisting(Path path);
// Calls `visit` with the relative path of each entry below `folder`. Descends into a directory if `visit` returns true.
void Walk(const Path& folder, const std::function<bool(const Path&, const struct stat&)>& visit);

}  // namespace tensormount::disk
