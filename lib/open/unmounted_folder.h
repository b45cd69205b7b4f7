#pragma once

// Reads a shrunk folder's files directly from the store while the folder is not mounted.

#include "open/place.h"

namespace tensormount::store {

// Throws if a file was written into the mount point `point` while the shrunk folder was not mounted. Reading the folder
// from the store would miss that file.
void RequireOnlyNote(const Path& point);

// Resolves `source` if it leads into a shrunk folder that is not mounted, and returns nullopt otherwise. The returned
// folder reads its files directly from the store.
std::optional<Place> LocateInUnmountedFolder(const Path& source, Runtime& runtime);

}  // namespace tensormount::store
