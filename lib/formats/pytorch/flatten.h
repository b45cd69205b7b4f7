#pragma once

#include <string>

#include "formats/pytorch/tensors.h"

namespace tensormount::pytorch {

// Is shown each value with its name first, and returns true to have it passed over.
using Interceptor = std::function<bool(const pickle::Value&, const std::string&)>;

// Adds every tensor in a pickled tree to `model`, and the scalars beside them as metadata. Names are the keys and
// indexes on the way, joined with dots after `prefix`; a root that has none is called `fallback`.
void Flatten(const pickle::Document& tree, const std::string& prefix, const std::string& fallback,
             const Storages& storages, Model& model, const Interceptor& intercept = nullptr);

}  // namespace tensormount::pytorch
