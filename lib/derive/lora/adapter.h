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
    kTrainedCopy,  // The trained weights of a module in modules_to_save.
  };

  static PeftName Parse(std::string_view name);

  Role role = Role::kPlain;
  // The name of the thing that this tensor applies to. It is a module name for LoRA matrices and for retrained
  // embedding rows (kTokenRows), and a tensor name for the other roles.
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

// A PEFT adapter's tensors, grouped by what they do. The names refer to the model as transformers loaded it for
// training, and may differ from the names in the model's file.
struct Adapter {
  // Parses the adapter `model`. Throws for any LoRA variant that is not known to merge by the usual formula.
  // `verl_settings` may be null. If set, it is the lora_train_meta.json that the verl trainer saves in place of an
  // adapter_config.json.
  static Adapter Of(const Model& model, const SourcePtr& verl_settings);

  // Whether the tensor is in a fully trained module (modules_to_save). Such a module either is new, or replaces a
  // module of the base model.
  bool IsTrainedWhole(const std::string& name) const;
  // Returns the token ID for each row of `token_rows[module]`. Each such row replaces that token's row in the module's
  // weight.
  std::vector<uint64_t> TokensOf(const std::string& module, uint64_t vocabulary) const;

  Config config;
  // The LoRA updates, by module name. For PEFT's target_parameters, see FindTargetedParameters.
  std::map<std::string, Update> updates;
  std::map<std::string, Tensor> token_rows;  // Retrained embedding rows (trainable tokens), by module name.
  // Tensors that the adapter saved in full. The key is the name of the model's tensor to replace or add.
  std::map<std::string, Tensor> saved;
};

}  // namespace tensormount::derive
