// NVIDIA's ModelOpt: FP8, and NVFP4, whose FP8 scales are themselves multiplied by one for the tensor.
#include "derive/computed.h"
#include "derive/dequantize/scheme.h"

namespace tensormount::derive {
namespace {

void UndoModelOpt(Weights& weights, const Config& settings) {
  if (!settings.exists()) {  // Others use the same names for scales in a tiled order.
    weights.Refuse("it looks like NVFP4, and nothing says who wrote it", "put its hf_quant_config.json beside it");
  }
  const Config algorithm = settings["quant_algo"].Or(settings["quantization"]["quant_algo"]);
  constexpr std::array kKnown = {"FP8", "FP8_PER_CHANNEL_PER_TOKEN", "NVFP4", "W4A16_NVFP4"};
  if (std::ranges::count(kKnown, algorithm.Text()) == 0) algorithm.Refuse();

  const bool is_nvfp4 = algorithm.Text().ends_with("NVFP4");
  // Its exporter adds this entry when it tiles the scales or pads the weights, and leaves no other sign of that.
  if (is_nvfp4 && std::ranges::count(weights.model().metadata, "quantization_config", &MetadataEntry::key) > 0)
    weights.Refuse("its metadata has a quantization_config, so its scales may be tiled or its weights padded");

  for (const std::string& name : is_nvfp4 ? weights.StemsOf("_scale_2") : std::vector<std::string>()) {
    const Tensor scales = Recipe(weights.Take(name + "_scale", {&dtypes::kF8E4M3}, 2), weights.runtime())
                              .Times(weights.Take(name + "_scale_2"))
                              .As(dtypes::kF32);
    Recipe recipe = Fp4Recipe(weights.Take(name, {&dtypes::kU8}, 2), weights.runtime());
    weights.Put(name, recipe.Plus(Constant(0)).Times(scales, EachRow(16)));  // The library has no negative zero.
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

const Scheme kModelOpt = {"modelopt", [](const Tensor& tensor) { return tensor.name.ends_with("weight_scale_2"); },
                          UndoModelOpt, CheckModelOptSettings};

}  // namespace tensormount::derive
