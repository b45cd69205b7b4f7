#pragma once

// Walks a pickled tree and collects its tensors under flat names.

#include <string>

#include "formats/pytorch/tensors.h"

namespace tensormount::pytorch {

// Flatten calls this with each value and its name, before handling the value. Returning true makes Flatten skip it.
using Interceptor = std::function<bool(const pickle::Value&, const std::string&)>;

// Adds every tensor in a pickled tree to `model`, and adds the scalars as metadata. A value's name is `prefix` followed
// by the keys and indexes that lead to the value, such as "model.layers.0.weight". If `prefix` is empty, the root value
// would have no name, so it is named `fallback`.
void Flatten(const pickle::Document& tree, const std::string& prefix, const std::string& fallback,
             const Storages& storages, Model& model, const Interceptor& intercept = nullptr);

}  // namespace tensormount::pytorch
