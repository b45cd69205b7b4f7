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
  // The models that the rules apply to, separated by spaces. Each word is either a model_type, found at any depth of
  // config.json, or the class that the adapter was trained on. An empty list means every model.
  std::string_view families;
  std::string_view rules;
};

std::span<const Renaming> Renamings();

// Model families whose stacked expert weights are [experts, in, out], and which report that order to PEFT.
inline constexpr std::string_view kFamiliesWithTransposedExperts = "aria_text ergo gpt_oss openai_privacy_filter";
// Model families whose stacked expert weights are [experts, out, in]. Families whose experts are renamed by a rule in
// Renamings() have this order too, unless they are in kFamiliesWithTransposedExperts.
inline constexpr std::string_view kFamiliesWithPlainExperts = "gemma4_text llama4_text qwen3_vl_moe qwen3_vl_moe_text";

}  // namespace tensormount::derive
