// Dequantises the exports of NVIDIA's ModelOpt: FP8, MXFP8 and NVFP4. NVFP4 has an FP8 scale for each block, and a
// second scale for the whole tensor.
#include "derive/computed.h"
#include "derive/dequantize/codes.h"
#include "derive/dequantize/fp8.h"
#include "derive/dequantize/scheme.h"

namespace tensormount::derive {
namespace {

void UndoModelOptMxfp8(Weights& weights) {
  for (const Tensor* codes : weights.UntouchedFrom("")) {
    if (!IsFp8(*codes->dtype)) continue;
    const Tensor& scale = weights.Take(codes->name + "_scale", {&dtypes::kU8, &dtypes::kF8E8M0}, 2);
    Recipe recipe(weights.Take(codes->name), weights.runtime());
    weights.Put(codes->name, recipe.Times(Reinterpreted(scale, dtypes::kF8E8M0), EachRow(kMxBlock)));
  }
}

void UndoModelOpt(Weights& weights, const Config& settings) {
  // Without settings, the model might not be ModelOpt's. Other libraries use the same tensor names, but store the
  // scales in a tiled (swizzled) order, which would decode wrongly here.
  if (!settings.exists()) {
    weights.Refuse("it looks like NVFP4, and nothing says which library wrote it",
                   "put its hf_quant_config.json beside it");
  }
  const Config algorithm = settings["quant_algo"].Or(settings["quantization"]["quant_algo"]);
  constexpr std::array kKnown = {"FP8", "FP8_PER_CHANNEL_PER_TOKEN", "MXFP8", "NVFP4", "W4A16_NVFP4"};
  if (std::ranges::count(kKnown, algorithm.Text()) == 0) algorithm.Refuse();

  const bool is_nvfp4 = algorithm.Text().ends_with("NVFP4");
  const bool is_mxfp8 = algorithm.Text() == "MXFP8";
  // ModelOpt's exporter can store the scales in a tiled (swizzled) order, or pad the weights. Neither is supported. The
  // only sign of either is a quantization_config entry in the file's metadata.
  if ((is_nvfp4 || is_mxfp8) &&
      std::ranges::count(weights.model().metadata, "quantization_config", &MetadataEntry::key) > 0)
    weights.Refuse("its metadata has a quantization_config, so its scales may be tiled or its weights padded");
  if (is_mxfp8) return UndoModelOptMxfp8(weights);

  for (const std::string& name : is_nvfp4 ? weights.StemsOf("_scale_2") : std::vector<std::string>()) {
    const Tensor& block_scales = weights.Take(name + "_scale");
    const Tensor& codes = weights.Take(name, {&dtypes::kU8}, 2);
    weights.Put(name, Nvfp4Recipe(codes, block_scales, weights.Take(name + "_scale_2"), weights.runtime()));
  }
  UndoFp8(weights, settings);
}

void CheckModelOptSettings(const Model& /*model*/, const Config& settings) {
  RequireKnownSettings(settings, "quantization quant_algo group_size config_groups");
  RequireKnownSettings(settings["quantization"], "quant_algo group_size");
  for (const auto& [name, group] : settings["config_groups"].Members()) {
    group.RequireKnownMembers("targets weights input_activations");
    group["weights"].RequireKnownMembers("num_bits type group_size strategy");
  }
}

}  // namespace

Recipe Nvfp4Recipe(const Tensor& bytes, const Tensor& block_scales, const Tensor& tensor_scale, Runtime& runtime) {
  if (*block_scales.dtype != dtypes::kF8E4M3 || block_scales.shape.size() < 2)
    RefuseTensor(block_scales, "a matrix of F8_E4M3");
  const Tensor scales = Recipe(block_scales, runtime).Times(tensor_scale).As(dtypes::kF32);
  // Adding 0 turns -0 into +0, to match ModelOpt.
  return Fp4Recipe(bytes, runtime).Plus(Constant(0)).Times(scales, EachRow(16));
}

const Scheme kModelOpt = {"modelopt", [](const Tensor& tensor) { return tensor.name.ends_with("weight_scale_2"); },
                          UndoModelOpt, CheckModelOptSettings};

}  // namespace tensormount::derive
