#pragma once

// Transformations of a model that change one tensor or one metadata entry.

#include "open/place.h"

namespace tensormount::derive {

// Replaces the type, shape and data of the existing tensor `name` with those of a tensor in the model at `source`. If
// that model has several tensors, the one called `name` is used.
Pass Replace(std::string name, std::string source);

// Changes or adds a metadata entry. An existing entry keeps its GGUF type, if it has one.
Pass Set(std::string key, std::string value);
Pass SetFromFile(std::string key, Path file);

}  // namespace tensormount::derive
