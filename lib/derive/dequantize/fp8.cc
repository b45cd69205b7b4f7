// FP8 weights with a scale for the tensor, for each row or for each block, or with none at all.
#include "base/text.h"
#include "base/wording.h"
#include "derive/dequantize/scheme.h"

namespace tensormount::derive {
namespace {

const Tensor* TakeFp8Scale(Weights& weights, const std::string& name) {
  std::vector<std::string> names = {name + "_scale_inv", name + "_scale"};
  if (name.ends_with("weight")) {
    const std::string module = name.substr(0, name.rfind("weight"));
    names.insert(names.end(), {module + "qscale_weight", module + "scale_weight"});
  }
  const auto found = std::ranges::find_if(names, [&](const std::string& one) { return weights.Find(one) != nullptr; });
  return found == names.end() ? nullptr : &weights.Take(*found);
}

// The size of a block never comes from the shapes, which do not tell it when the last one is cut.
Group Fp8GroupOf(const Recipe& recipe, const Tensor& scale, const Config& block_size) {
  std::vector<Group> groups = {{}, EachRow()};
  if (block_size.exists()) {
    const std::vector<Config> sides = block_size.Items();
    if (sides.size() != 2) block_size.Refuse();
    groups.insert(groups.begin(), Group{static_cast<uint64_t>(sides[0].Integer(1, kLargestGroup)),
                                        static_cast<uint64_t>(sides[1].Integer(1, kLargestGroup))});
  }
  const auto fitting = std::ranges::find_if(groups, [&](const Group& group) { return recipe.Fits(scale, group); });
  // Squeezed, a scale for each column of a square matrix would pass for one for each row.
  const bool is_by_column =
      scale.shape.size() >= 2 && scale.shape.back() > 1 && fitting == groups.end() - 1 && scale.shape.rbegin()[1] == 1;
  if (fitting == groups.end() || is_by_column) {
    RefuseTensor(scale, block_size.exists() ? "a scale for each block of " + block_size.Text()
                                            : "one scale, or one for each row, since no weight_block_size is given");
  }
  return *fitting;
}

// DeepSeek's scale multiplies although it is called _inv. GPTQModel's has the same name, and divides.
void RequireMultiplier(const Weights& weights, const Tensor& scale, const Config& settings) {
  if (scale.dtype->kind != DType::Kind::kFloat || IsFp8(*scale.dtype)) RefuseTensor(scale, "a wider float");
  if (scale.name.ends_with("_inv") && !settings.exists()) {
    weights.Refuse("nothing says whether " + Quoted(scale.name) + " multiplies or divides",
                   "put its config.json beside it");
  }
}

// One value for all, or a column or a row of them.
bool IsShapedLikeScale(const Tensor& tensor) {
  const std::string_view last = LastStepOf(tensor.name);
  if (tensor.dtype->kind != dtypes::kFloat || IsFp8(*tensor.dtype) || last == "weight" || last == "bias" ||
      last == "logit_scale")
    return false;
  return tensor.element_count() == 1 || (tensor.shape.size() == 2 && tensor.shape.back() == 1);
}

void UndoFp8Method(Weights& weights, const Config& settings) {
  for (const std::string& stem : weights.StemsOf("scaled_fp8")) weights.Take(stem + "scaled_fp8");  // ComfyUI's mark.
  UndoFp8(weights, settings);
}

void CheckFp8Settings(const Model& /*model*/, const Config& settings) {
  RequireKnownSettings(settings,
                       "weight_block_size fmt scale_fmt expert_dtype activation_scheme activation_scale_ub "
                       "weight_per_tensor act_per_tensor is_checkpoint_fp8_serialized "
                       // AutoRound's, which repeat those or concern activations.
                       "act_bits act_data_type act_dynamic act_group_size act_sym autoround_version bits "
                       "block_name_to_quantize data_type enable_quanted_input group_size iters nsamples seqlen sym");
  settings["bits"].RequireOneOf("8");
  settings["data_type"].RequireOneOf("fp");
  settings["sym"].RequireOneOf("true");
  settings["fmt"].RequireOneOf("e4m3 e5m2");
  settings["scale_fmt"].RequireOneOf("float ue8m0");
  settings["expert_dtype"].RequireOneOf("fp8");
}

}  // namespace

std::string WhyFp8MayBeScaled(const Model& model, const Config& settings) {
  if (model.is_selection || FindShortfall(model.skipped, Need::kEveryWeight) != nullptr)
    return "it may be among what is left out";
  for (const MetadataEntry& entry : model.metadata) {
    if (entry.key.find("quantization") != std::string::npos)
      return "the metadata " + Quoted(entry.key) + " may promise one";
  }
  for (const Tensor& tensor : model.tensors) {
    if (IsNamedLikeScale(tensor.name) || IsShapedLikeScale(tensor)) return Quoted(tensor.name) + " may be a scale";
  }
  return settings.exists() ? "the configuration promises one" : "";
}

void UndoFp8(Weights& weights, const Config& settings) {
  const std::string doubt = WhyFp8MayBeScaled(weights.model(), settings);
  for (const Tensor* tensor : weights.UntouchedFrom("")) {
    if (!IsFp8(*tensor->dtype) || weights.Find(tensor->name) == nullptr) continue;
    if (const Tensor* scale = TakeFp8Scale(weights, tensor->name)) {
      RequireMultiplier(weights, *scale, settings);
      Recipe recipe(weights.Take(tensor->name), weights.runtime());
      weights.Put(tensor->name, recipe.Times(*scale, Fp8GroupOf(recipe, *scale, settings["weight_block_size"])));
    } else if (doubt.empty() || (tensor->shape.size() < 2 && !tensor->is_codes && !IsNamedLikeScale(tensor->name))) {
      weights.Cast(tensor->name);
    } else {
      weights.Refuse(Quoted(tensor->name) + " has no scale by a name that is known, but " + doubt,
                     {"open all shards, and put ", Term::kDequantizeOption,
                      " before the options that choose tensors; or else use the library that quantised it"});
    }
  }
}

constexpr Scheme kFp8 = {"fp8", [](const Tensor& tensor) { return IsFp8(*tensor.dtype); }, UndoFp8Method,
                         CheckFp8Settings};

}  // namespace tensormount::derive
