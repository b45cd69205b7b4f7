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

  for (const std::string& name : weights.StemsOf("_scale_2")) {
    const Tensor scales = Recipe(weights.Take(name + "_scale", {&dtypes::kF8E4M3}, 2), weights.runtime())
                              .Times(weights.Take(name + "_scale_2"))
                              .As(dtypes::kF32);
    Recipe recipe = Fp4Recipe(weights.Take(name, {&dtypes::kU8}, 2), weights.runtime());
    weights.Put(name, recipe.Plus(Constant(0)).Times(scales, EachRow(16)));  // The library has no negative zero.
  }
  UndoFp8(weights, {});
}

}  // namespace

const Scheme kModelOpt = {"modelopt", [](const Tensor& tensor) { return tensor.name.ends_with("weight_scale_2"); },
                          UndoModelOpt};

}  // namespace tensormount::derive
