#pragma once

#include "open/place.h"

namespace tensormount::store {

// Where `source` leads, if that is into a shrunk folder that is not mounted. Its files are read from the store.
std::optional<Place> LocateInUnmountedFolder(const Path& source, Runtime& runtime);

}  // namespace tensormount::store
