#pragma once

#include <map>

#include "derive/config.h"

namespace tensormount::derive {

// What an adapter adds to one module: scale * B A.
struct Update {
  std::optional<Tensor> a;
  std::optional<Tensor> b;
  std::optional<Tensor> magnitude;  // DoRA's.
  std::optional<Tensor> bias;
  bool is_embedding = false;
  float scale = 1;
};

// A PEFT adapter's tensors, sorted by what they do. Names are those of the model as it was loaded for training.
struct Adapter {
  // Refuses the variants that are not known to be plain merges.
  static Adapter Of(const Model& model);

  // Whether the tensor's module was trained whole, as a copy of the model's own or in addition to those.
  bool IsTrainedWhole(const std::string& name) const;
  // The rows of a module that `token_rows` stand for.
  std::vector<uint64_t> TokensOf(const std::string& module, uint64_t vocabulary) const;

  Config config;
  std::map<std::string, Update> updates;     // By module.
  std::map<std::string, Tensor> token_rows;  // By module.
  std::map<std::string, Tensor> saved;       // By the name of the tensor that each replaces.
};

}  // namespace tensormount::derive
