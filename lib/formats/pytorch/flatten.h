#pragma once

// Walks a pickled tree and collects its tensors under flat names.

#include <string>

#include "formats/pytorch/tensors.h"

namespace tensormount::pytorch {

// Called first for each value, with its name. Returns true to make Flatten skip the value.
using Interceptor = std::function<bool(const pickle::Value&, const std::string&)>;

// Adds every tensor in a pickled tree to `model`, and the scalars as metadata. A name is `prefix` and the keys and
// indexes along the path, joined with dots. A root value with an empty name is called `fallback`.
void Flatten(const pickle::Document& tree, const std::string& prefix, const std::string& fallback,
             const Storages& storages, Model& model, const Interceptor& intercept = nullptr);

}  // namespace tensormount::pytorch
