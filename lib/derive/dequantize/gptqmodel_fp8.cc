// Dequantises GPTQModel's FP8. It has the same quant_method and tensor names as DeepSeek's FP8, but it divides by
// weight_scale_inv where DeepSeek multiplies.
#include "base/text.h"
#include "derive/dequantize/fp8.h"
#include "derive/dequantize/scheme.h"
#include "model/values.h"

namespace tensormount::derive {
namespace {

void CheckGptqModelLayer(const Config& settings) {
  for (const char* key : {"format", "checkpoint_format"})
    settings[key].RequireOneOf("float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz");
  settings["bits"].RequireOneOf("8");
  settings["weight_scale_method"].RequireOneOf("tensor row block");
  settings["weight_scale_semantics"].RequireOneOf("inverse");
}

void CheckGptqModelSettings(const Model& /*model*/, const Config& settings) {
  const std::string of_layer =
      "bits group_size sym format checkpoint_format weight_scale_method weight_scale_semantics weight_block_size";
  RequireKnownSettings(settings, of_layer + " method lm_head pack_dtype dynamic");
  CheckGptqModelLayer(settings);
  settings["method"].RequireOneOf("fp8");
  if (!settings["weight_scale_method"].exists())
    settings["weight_scale_method"].Refuse("though GPTQModel always saves it beside weight_scale_semantics");
  for (const auto& [pattern, changes] : settings["dynamic"].Members()) {
    if (!changes.is_object()) continue;
    changes.RequireKnownMembers(of_layer);
    CheckGptqModelLayer(changes);
  }
}

// Refuses `scale` if it is unclear whether to divide or multiply by it. On a GPU, GPTQModel always divides. On a CPU,
// GPTQModel multiplies, as DeepSeek does, if no value of the scale exceeds 1. Such a scale has no single right result.
void RequireDivisors(const Weights& weights, const Tensor& scale) {
  const Bytes bytes = CastTo(dtypes::kF32, scale, weights.runtime()).data->Head(kMiB);
  bool has_fraction = false;
  for (size_t at = 0; at < bytes.size(); at += sizeof(float)) {
    const auto value = Load<float>(bytes.data() + at);
    if (value > 1) return;
    has_fraction |= value < 1;
  }
  if (has_fraction)
    weights.Refuse("no value of " + Quoted(scale.name) + " exceeds 1, so it is not certain that it divides");
}

// Infers the block size from the shapes. GPTQModel writes only whole blocks, and its `dynamic` setting may give a layer
// its own block size.
std::vector<Group> WholeBlocks(const Tensor& codes, const Tensor& scale) {
  if (codes.shape.size() != 2 || scale.shape.size() != 2 || codes.element_count() == 0 || scale.element_count() == 0 ||
      codes.shape[0] % scale.shape[0] != 0 || codes.shape[1] % scale.shape[1] != 0)
    return {};
  return {{codes.shape[0] / scale.shape[0], codes.shape[1] / scale.shape[1]}};
}

void UndoGptqModelFp8(Weights& weights, const Config& /*settings*/) {
  for (const std::string& name : weights.StemsOf("_scale_inv")) {
    const Tensor& codes =
        weights.Take(name, {&dtypes::kF8E4M3, &dtypes::kF8E5M2, &dtypes::kF8E4M3Fnuz, &dtypes::kF8E5M2Fnuz}, 2);
    const Tensor& scale = weights.Take(name + "_scale_inv", {&dtypes::kF32, &dtypes::kBF16, &dtypes::kF16});
    if (weights.results().empty()) RequireDivisors(weights, scale);
    Recipe recipe(codes, weights.runtime());
    weights.Put(name, recipe.DividedBy(scale, GroupOfScale(recipe, scale, WholeBlocks(codes, scale),
                                                           "one scale, or one for each row or whole block")));
  }
}

}  // namespace

constexpr Scheme kGptqModelFp8 = {.name = "gptqmodel-fp8",
                                  .owns = OwnsNothing,
                                  .undo = UndoGptqModelFp8,
                                  .check_settings = CheckGptqModelSettings,
                                  .makes_layers_linear = true};

}  // namespace tensormount::derive
