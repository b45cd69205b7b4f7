#pragma once

// Walks a pickled tree and collects its tensors under flat names.

#include <string>

#include "formats/pytorch/tensors.h"

namespace tensormount::pytorch {

// Flatten calls this with each value and its name, before handling the value. Returning true makes Flatten skip it.
using Interceptor = std::function<bool(const pickle::Value&, const std::string&)>;

// Adds every tensor in a pickled tree to `model`, and adds the scalars as metadata. Each is named by `prefix` and its
// path of keys and indexes, joined with dots, such as "model.layers.0.weight". If that name is empty, because the value
// is the root, `fallback` is used.
void Flatten(const pickle::Document& tree, const std::string& prefix, const std::string& fallback,
             const Storages& storages, Model& model, const Interceptor& intercept = nullptr);

}  // namespace tensormount::pytorch
