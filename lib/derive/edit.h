#pragma once

#include "open/place.h"

// Passes that change one thing.
namespace tensormount::derive {

// Takes the type, shape and bytes of a tensor that the model has from the only one at `source`, or from that of its
// name.
Pass Replace(std::string name, std::string source);

// Changes or adds a metadata entry, which keeps its type if it has one.
Pass Set(std::string key, std::string value);
Pass SetFromFile(std::string key, Path file);

}  // namespace tensormount::derive
