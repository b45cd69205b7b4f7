#pragma once

// Parses a PEFT LoRA adapter: its settings, and the role of each tensor.

#include <map>

#include "derive/config.h"
#include "derive/pattern.h"

namespace tensormount::derive {

// The tensors of one module's LoRA update. Merging adds scale * (B @ A) to the module's weight.
struct Update {
  std::optional<Tensor> a;
  std::optional<Tensor> b;
  std::optional<Tensor> magnitude;  // DoRA's magnitude vector.
  std::optional<Tensor> bias;
  bool is_embedding = false;
};

// What a tensor is for and what it applies to, parsed from its name. The name may come from an adapter, or from a
// checkpoint of a whole PEFT model.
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
  // The module that a LoRA update or kTokenRows applies to. For the other roles, it is a tensor's name.
  std::string target;
  std::optional<Tensor> Update::*part = nullptr;
};

// Looks up the rank and scale of each LoRA update, which may differ between modules. `name` is the name of a module, or
// of a parameter in PEFT's target_parameters.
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
  // Parses the adapter `model`. Throws for any LoRA variant that is not known to merge by the usual formula.
  // `verl_settings` may be null. If set, it is the lora_train_meta.json that the verl trainer saves in place of an
  // adapter_config.json.
  static Adapter Of(const Model& model, const SourcePtr& verl_settings);

  // Whether the tensor is in a fully trained module (modules_to_save). Such a module either is new, or replaces a
  // module of the base model.
  bool IsTrainedWhole(const std::string& name) const;
  // Returns the IDs of the tokens whose rows in the weight of `module` are replaced by `token_rows[module]`.
  std::vector<uint64_t> TokensOf(const std::string& module, uint64_t vocabulary) const;

  Config config;
  // The LoRA updates, by module name. For PEFT's target_parameters, see FindTargetedParameters.
  std::map<std::string, Update> updates;
  std::map<std::string, Tensor> token_rows;  // Retrained embedding rows (trainable tokens), by module name.
  std::map<std::string, Tensor> saved;       // Whole tensors, by the name of the tensor that each replaces.
};

}  // namespace tensormount::derive
