#pragma once

// Compares the configuration and tokenizer files of two models.

#include "model/model.h"

namespace tensormount {

// A file beside the weights that makes two models run differently, such as config.json or a tokenizer.
struct FileDifference {
  std::string name;
  bool in_a = false;
  bool in_b = false;
  std::vector<std::string> keys;  // For JSON objects: the top-level keys that differ.
};

// Compares the files only if both models have a config.json, or both an adapter_config.json. JSON is compared by value,
// ignoring keys that only record how the model was saved. With `ignore_dtype`, the dtype keys are ignored too.
std::vector<FileDifference> DiffConfiguration(const Configuration& a, const Configuration& b, bool ignore_dtype);

}  // namespace tensormount
