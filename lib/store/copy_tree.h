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

// Also where its folders are read-only.
void RemoveTree(const Path& path);

}  // namespace tensormount::store
