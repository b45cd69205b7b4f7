#pragma once

// Reads a shrunk folder's files directly from the store while the folder is not mounted.

#include "open/place.h"

namespace tensormount::store {

// Throws if anything was written into the mount point `point` while its folder was not mounted, since reading from the
// store would miss it.
void RequireOnlyNote(const Path& point);

// Where `source` leads, if that is into a shrunk folder that is not mounted. Its files are read from the store.
std::optional<Place> LocateInUnmountedFolder(const Path& source, Runtime& runtime);

}  // namespace tensormount::store
