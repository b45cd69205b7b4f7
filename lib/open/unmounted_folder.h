#pragma once

// Reads a shrunk folder's files directly from the store while the folder is not mounted.

#include "open/place.h"

namespace tensormount::store {

// Where `source` leads, if that is into a shrunk folder that is not mounted. Its files are read from the store.
std::optional<Place> LocateInUnmountedFolder(const Path& source, Runtime& runtime);

}  // namespace tensormount::store
