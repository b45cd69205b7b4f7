#pragma once

// Passes that change one tensor or one metadata entry.

#include "open/place.h"

namespace tensormount::derive {

// Replaces the type, shape and data of the existing tensor `name`. The replacement is the only tensor in `source`, or
// else the tensor there with the same name.
Pass Replace(std::string name, std::string source);

// Changes or adds a metadata entry, which keeps its type if it has one.
Pass Set(std::string key, std::string value);
Pass SetFromFile(std::string key, Path file);

}  // namespace tensormount::derive
