#pragma once

#include "source/runtime.h"
#include "source/stream.h"

// For a folder that has to change its disk.
namespace tensormount::store {

// Differs once anything in the folder has changed. Throws if a file there is open for writing.
Key StateOfTree(const Path& path);

// Copies a file or a folder with its modes, owners, times, extended attributes and hard links. It syncs each file and
// compares what the disk then has with the original.
void CopyTree(const Path& from, const Path& to, Runtime& runtime);

void CopyAttributes(const Path& from, const struct stat& status, const Path& to);

// Throws if a file in the folder has another name outside it, which a copy would part it from.
void RequireNoOutsideLinks(const Path& path);

// Also where its folders are read-only.
void RemoveTree(const Path& path);

}  // namespace tensormount::store
