#pragma once

// Maps the tensor names in a file to the names that they have after transformers loads the model.

#include "derive/config.h"

namespace tensormount::derive {

// Removes the name components that torch.compile, DDP, FSDP and activation checkpointing add.
std::string WithoutWrappers(std::string_view name);

// Says where a tensor from the file ends up when transformers loads the model. If transformers splits the tensor, each
// part has its own Destination.
struct Destination {
  struct Share {
    uint64_t index = 0;
    uint64_t count = 1;
  };

  bool is_only_renamed() const { return !expert && cut.count == 1 && joined.count == 1; }

  std::string name;
  // The file's tensor may be split by rows into equal parts. This says which part becomes `name`.
  Share cut;
  // The file's tensor may be concatenated by rows with others to form `name`. This gives its position among them.
  Share joined;
  std::optional<uint64_t> expert;  // The expert's index, if the loaded tensor is a stack of experts.
};

// Applies the rules of renamings.h that concern one model.
class LoadedNames {
 public:
  // `config` is the model's config.json, and `adapter_config` is the adapter's adapter_config.json.
  LoadedNames(const Config& config, const Config& adapter_config);

  // Returns where the file's tensor `name` ends up in the loaded model. There are several results if transformers
  // splits the tensor.
  std::vector<Destination> DestinationsOf(std::string_view name) const;
  // Whether transformers marks the model's stacked experts as [experts, in, out], or nullopt if that is unknown.
  std::optional<bool> are_experts_transposed() const { return are_experts_transposed_; }

 private:
  using Components = std::vector<std::string_view>;
  struct Rule {
    std::vector<Components> from;
    std::vector<Components> to;
    bool is_anchored = false;
  };

  static Rule ParseRule(std::string_view line);
  // Applies `rule` to `destination` and appends the outcome to `results`. If the rule does not match, appends
  // `destination` unchanged.
  static void Apply(const Rule& rule, Destination destination, std::vector<Destination>& results);

  std::vector<Rule> rules_;
  std::optional<bool> are_experts_transposed_;
};

}  // namespace tensormount::derive
