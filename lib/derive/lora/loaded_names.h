#pragma once

#include "derive/config.h"

namespace tensormount::derive {

// Without the steps that torch.compile, DDP, FSDP and activation checkpointing add.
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
  std::optional<uint64_t> expert;  // Its place in a stack.
};

// Applies the rules of renamings.h that concern one model.
class LoadedNames {
 public:
  // The model's config.json, and the adapter's adapter_config.json.
  LoadedNames(const Config& config, const Config& adapter_config);

  // One, unless the tensor is cut.
  std::vector<Destination> DestinationsOf(std::string_view name) const;
  // Whether transformers marks the model's stacks of experts as [experts, in, out]. None if that is not known.
  std::optional<bool> are_experts_transposed() const { return are_experts_transposed_; }

 private:
  using Steps = std::vector<std::string_view>;
  struct Rule {
    std::vector<Steps> from;
    std::vector<Steps> to;
    bool is_anchored = false;
  };

  static Rule ParseRule(std::string_view line);
  // Appends what the rule makes of `destination`, which is itself if the rule does not match.
  static void Apply(const Rule& rule, Destination destination, std::vector<Destination>& results);

  std::vector<Rule> rules_;
  std::optional<bool> are_experts_transposed_;
};

}  // namespace tensormount::derive
