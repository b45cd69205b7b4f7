#pragma once

#include "model/model.h"

namespace tensormount {

// A file beside the weights that makes two models run differently, such as config.json or a tokenizer.
struct FileDifference {
  std::string name;
  bool in_a = false;
  bool in_b = false;
  std::vector<std::string> keys;  // For JSON objects: the top-level keys that differ.
};

// Only if both have a config.json or an adapter's: weights alone say nothing of how they are run. JSON is compared by
// value, without the keys that only tell who saved it. With `ignore_dtype`, the weights' type is such a key too.
std::vector<FileDifference> DiffConfiguration(const Configuration& a, const Configuration& b, bool ignore_dtype);

}  // namespace tensormount
