#pragma once

// The table of renamings that transformers applies when it loads a model.

#include <span>
#include <string_view>

namespace tensormount::derive {

// How transformers 5 renames the weights of some model families as it loads them.
//
// `rules` has one rule on each line: "NAME IN THE FILE -> NAME WHEN LOADED". Every matching rule is applied, in order.
// A rule matches whole dot-separated components anywhere in a tensor's name, and replaces only those components.
//   ^a         matches `a` only at the start of a name.
//   #          matches any number. A # on the right stands for the same number.
//   a -> b c   splits `a` by rows into equal parts `b` and `c`.
//   a b -> c   concatenates `a` and `b` by rows. They must have the same shape.
//   *          matches an expert's number. The experts are stacked along a new first axis.
struct Renaming {
  // A space-separated list of the models that use these rules. An empty list means every model. A word can match a
  // model_type at any depth of config.json, or the name of the transformers class that the adapter was trained on.
  std::string_view families;
  std::string_view rules;
};

std::span<const Renaming> Renamings();

// Model families whose stacked expert weights are [experts, in, out], and which report that order to PEFT.
inline constexpr std::string_view kFamiliesWithTransposedExperts = "aria_text ergo gpt_oss openai_privacy_filter";
// Model families whose stacked expert weights are [experts, out, in]. A family need not be listed here if a rule in
// Renamings() renames its experts. Such a family gets this order unless it is in kFamiliesWithTransposedExperts.
inline constexpr std::string_view kFamiliesWithPlainExperts = "gemma4_text llama4_text qwen3_vl_moe qwen3_vl_moe_text";

}  // namespace tensormount::derive
