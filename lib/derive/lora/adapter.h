#pragma once

// Parses a PEFT LoRA adapter: its settings, and the role of each tensor.

#include <map>

#include "derive/config.h"
#include "derive/pattern.h"

namespace tensormount::derive {

// What an adapter adds to one module: scale * B A.
struct Update {
  std::optional<Tensor> a;
  std::optional<Tensor> b;
  std::optional<Tensor> magnitude;  // DoRA's magnitude vector.
  std::optional<Tensor> bias;
  bool is_embedding = false;
};

// The role and target of a tensor, parsed from its name in an adapter or in a whole PEFT model.
struct PeftName {
  enum class Role {
    kPlain,
    kPartOfUpdate,
    kUnknownPartOfUpdate,
    kTokenRows,
    kOriginal,     // The original weights of a fully trained module (modules_to_save).
    kTrainedCopy,  // The trained weights of such a module.
  };

  static PeftName Parse(std::string_view name);

  Role role = Role::kPlain;
  std::string target;  // A module's name for an update or token rows, and otherwise a tensor's name.
  std::optional<Tensor> Update::*part = nullptr;
};

// The rank and scale of each update, which may differ between modules. `name` is a module or a targeted parameter.
class Scaling {
 public:
  explicit Scaling(const Config& config);

  uint64_t RankOf(const std::string& name);
  float ScaleOf(const std::string& name, uint64_t rank);

 private:
  struct Overrides {
    explicit Overrides(const Config& by_pattern);
    Config For(const std::string& name, const Config& otherwise);

    PatternList patterns;
    std::vector<Config> values;
  };

  Config config_;
  Overrides alphas_;
  std::optional<Overrides> ranks_;  // Parsed on first use, since only stacked experts need rank_pattern.
};

// A PEFT adapter's tensors, sorted by what they do. Names are those of the model as it was loaded for training.
struct Adapter {
  // Refuses the variants that are not known to be plain merges. `verl_settings` is a lora_train_meta.json, which verl
  // saves in place of an adapter_config.json. It may be null.
  static Adapter Of(const Model& model, const SourcePtr& verl_settings);

  // Whether the tensor is in a fully trained module (modules_to_save), which either replaces a base module or is new.
  bool IsTrainedWhole(const std::string& name) const;
  // The token IDs (row numbers) of `module` that its entry in `token_rows` replaces.
  std::vector<uint64_t> TokensOf(const std::string& module, uint64_t vocabulary) const;

  Config config;
  std::map<std::string, Update> updates;     // Keyed by module name. targets.h has the exception.
  std::map<std::string, Tensor> token_rows;  // Keyed by module name.
  std::map<std::string, Tensor> saved;       // Keyed by the name of the tensor that each replaces.
};

}  // namespace tensormount::derive
