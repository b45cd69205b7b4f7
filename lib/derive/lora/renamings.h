#pragma once

// The table of renamings that transformers applies when it loads a model.

#include <span>
#include <string_view>

namespace tensormount::derive {

// How transformers 5 changes the names of some families' weights as it loads them.
//
// `rules` has one rule on each line: "NAME IN THE FILE -> NAME WHEN LOADED". All that match are applied, in order. A
// rule matches whole components anywhere in a name, and replaces only those.
//   ^a      matches only at the start of a name.
//   #       is any number, and is carried over to the # on the right.
//   a -> b c   cuts the tensor's rows into equal parts.
//   a b -> c   joins the rows of tensors of one shape.
//   *       is an expert's number. The experts are stacked along a new first axis.
struct Renaming {
  // A space-separated list of values of model_type at any depth of config.json, or names of the class that the
  // adapter was trained on. Empty for every model.
  std::string_view families;
  std::string_view rules;
};

std::span<const Renaming> Renamings();

// Families that keep their experts as [experts, in, out], and tell PEFT so.
inline constexpr std::string_view kFamiliesWithTransposedExperts = "aria_text ergo gpt_oss openai_privacy_filter";
// Families that keep their experts as [experts, out, in]. Families whose experts a rule renames do so too.
inline constexpr std::string_view kFamiliesWithPlainExperts = "gemma4_text llama4_text qwen3_vl_moe qwen3_vl_moe_text";

}  // namespace tensormount::derive
