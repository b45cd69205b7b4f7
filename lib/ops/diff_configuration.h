#pragma once

// Compares the configuration and tokenizer files of two models.

#include "model/model.h"

namespace tensormount {

// A difference in a file beside the weights that affects how a model runs, such as config.json or a tokenizer.
struct FileDifference {
  std::string name;
  bool in_a = false;
  bool in_b = false;
  std::vector<std::string> keys;  // If both files are JSON objects, the top-level keys whose values differ.
};

// Returns the configuration files that differ. Nothing is compared unless both models have a config.json, or both have
// an adapter_config.json. JSON is compared by value, ignoring keys that only record how the model was saved. With
// `ignore_dtype`, the dtype keys are ignored too.
std::vector<FileDifference> DiffConfiguration(const Configuration& a, const Configuration& b, bool ignore_dtype);

}  // namespace tensormount
