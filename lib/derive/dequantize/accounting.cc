#include "derive/dequantize/accounting.h"

#include "base/text.h"
#include "base/wording.h"

namespace tensormount::derive {
namespace {

// Drops the scales and zero points of the KV cache. Some models have real weights with the same names. So unless the
// settings declare a kv_cache_scheme, only tensors with a single element are dropped.
void DropCacheScales(Weights& weights, const Config& settings) {
  for (const char* suffix : {".q_scale", ".k_scale", ".v_scale", ".kv_scale", ".prob_scale", ".q_zero_point",
                             ".k_zero_point", ".v_zero_point"}) {
    for (const std::string& stem : weights.StemsOf(suffix)) {
      const bool is_of_weight = LastComponentOf(stem) == "weight";
      if (!is_of_weight && (settings["kv_cache_scheme"].exists() || weights.Find(stem + suffix)->element_count() == 1))
        weights.Take(stem + suffix);
    }
  }
}

bool IsNamedLikeFactor(const std::string& name) {
  constexpr std::array kWords = {"zero", "quant", "biases", "smooth", "offset"};
  const std::string_view last = LastComponentOf(name);
  return IsNamedLikeScale(name) ||
         std::ranges::any_of(kWords, [&](const char* word) { return last.find(word) != std::string_view::npos; });
}

// Refuses the model if a tensor related to the weight `name` is still unused after dequantisation. Such a tensor might
// be an unknown scale that affects the weight's values.
// For "m.weight", the related tensors are "m.*". For any other name N, they are "N_*" and "N.*". Activation scales
// among them are dropped, and biases are allowed.
// The check is looser in two cases, and refuses only tensors that look like scales or quantised values:
// - The file format defines the quantisation, as GGUF does. In such formats, unrelated layers often share a prefix.
// - `name` does not end in ".weight", and the tensor was simply cast to floats, without a scale.
void AccountForCompanions(Weights& weights, const std::string& name, bool is_defined_by_format) {
  const bool is_weight_of_module = name.ends_with(".weight");
  const bool is_strict = !is_defined_by_format && (is_weight_of_module || !weights.WasCast(name));
  const std::string module = std::string(ModuleOf(name)) + ".";
  for (const std::string& prefix : is_weight_of_module ? std::vector{module} : std::vector{name + "_", name + "."}) {
    for (const Tensor* tensor : weights.UntouchedFrom(prefix)) {
      const std::string rest = tensor->name.substr(prefix.size());
      if (IsActivationScale(rest)) {
        weights.Take(tensor->name);
        continue;
      }
      const bool is_bias =
          IsListedIn("bias e_score_correction_bias expert_bias", rest) && tensor->dtype->kind == dtypes::kFloat;
      const bool is_suspect =
          rest.find('.') == std::string::npos && (IsNamedLikeFactor(tensor->name) || MayHoldQuantisedData(*tensor));
      if (!is_bias && (is_strict || is_suspect))
        weights.Refuse("it is not known what " + Quoted(tensor->name) + " does to " + Quoted(name));
    }
  }
}

// Whether the name is one that quantisation schemes use for scales, zero points or layouts, and that unquantised models
// never use.
bool IsNamedLikeCompanion(std::string_view name) {
  constexpr std::array kEndings = {"_scale_inv", "_scale_2", "qscale_weight", "scale_weight",   "qzeros",
                                   ".absmax",    ".biases",  ".weight_shape", ".weight_format", "_zero_point"};
  return name.find("weight_scale") != std::string_view::npos || name.ends_with("weight_global_scale") ||
         std::ranges::any_of(kEndings, [&](const char* ending) { return name.ends_with(ending); });
}

void RequireNothingLeft(Weights& weights, bool is_defined_by_format) {
  for (const Tensor* tensor : weights.UntouchedFrom("")) {
    const std::string& name = tensor->name;
    const bool is_orphan =
        !is_defined_by_format && name.ends_with(".scales") && !weights.Find(std::string(ModuleOf(name)) + ".weight");
    const bool holds_codes =
        tensor->is_quantised_data ||
        (name.ends_with(".weight") ? MayHoldQuantisedData(*tensor) : !is_defined_by_format && LooksQuantised(*tensor));
    if (holds_codes || is_orphan || IsNamedLikeCompanion(name) ||
        std::ranges::any_of(kSchemes, [&](const Scheme* scheme) { return scheme->owns(*tensor); })) {
      weights.Refuse(Quoted(name) + " lacks the tensors that go with it, or is of another scheme",
                     {"open all shards, and put ", Term::kDequantizeOption, " before the options that change tensors"});
    }
  }
}

}  // namespace

bool LooksQuantised(const Tensor& tensor) {
  const std::string_view last = LastComponentOf(tensor.name);
  // tid2eid is DeepSeek V4's table of the experts for each token.
  const bool is_mask_or_index = last == "bias" || last == "tid2eid" || last.ends_with("mask") ||
                                last.ends_with("_ids") || last.ends_with("index");
  return MayHoldQuantisedData(tensor) && tensor.shape.size() >= 2 && !is_mask_or_index;
}

void RequireNoLeftoverTensors(Weights& weights, const Scheme& scheme, const Config& settings) {
  if (!scheme.is_defined_by_format) DropCacheScales(weights, settings);
  if (!scheme.links_scales) {
    for (const std::string& name : weights.results()) AccountForCompanions(weights, name, scheme.is_defined_by_format);
  }
  RequireNothingLeft(weights, scheme.is_defined_by_format);
}

}  // namespace tensormount::derive
