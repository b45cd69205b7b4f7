#pragma once

// Copies and removes directory trees, for a folder that has to move to another filesystem.

#include "source/runtime.h"
#include "source/stream.h"

namespace tensormount::store {

// Returns a fingerprint that changes whenever anything under `path` does. Throws if a file there is open for writing.
Key StateOfTree(const Path& path);

// Copies a file or a directory with its modes, owners, times, extended attributes and hard links. Each copied file is
// synced, read back from the disk and compared with the original.
void CopyTree(const Path& from, const Path& to, Runtime& runtime);

void CopyAttributes(const Path& from, const struct stat& status, const Path& to);

// Throws if a file under `path` has a hard link outside it, because copying the tree would break that link.
void RequireNoOutsideLinks(const Path& path);

// Removes the tree even if it has read-only directories.
void RemoveTree(const Path& path);

// Whether a rename failed because its two paths are on different filesystems.
inline bool IsAcrossDisks(const Error& failure) { return failure.details().system_code == EXDEV; }

}  // namespace tensormount::store
