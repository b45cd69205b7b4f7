#pragma once

// Maps the tensor names in a file to the names that they have after transformers loads the model.

#include "derive/config.h"

namespace tensormount::derive {

// Removes the name components that torch.compile, DDP, FSDP and activation checkpointing add.
std::string WithoutWrappers(std::string_view name);

// Where transformers puts a tensor of the file, or some of its rows, in the model that it loads.
struct Destination {
  struct Share {
    uint64_t index = 0;
    uint64_t count = 1;
  };

  bool is_only_renamed() const { return !expert && cut.count == 1 && joined.count == 1; }

  std::string name;
  Share cut;                       // Which of the equal parts of the file's tensor goes there.
  Share joined;                    // Which of the equal parts of the loaded matrix it becomes.
  std::optional<uint64_t> expert;  // The expert's index, if the loaded tensor is a stack of experts.
};

// Applies the rules of renamings.h that concern one model.
class LoadedNames {
 public:
  // The model's config.json, and the adapter's adapter_config.json.
  LoadedNames(const Config& config, const Config& adapter_config);

  // Returns one destination, or several if transformers splits the tensor.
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
