// Dequantises the FP8 and NVFP4 checkpoints that ModelOpt exports as input for TensorRT-LLM's engine builder.
#include "derive/computed.h"
#include "derive/dequantize/fp8.h"
#include "derive/dequantize/scheme.h"

namespace tensormount::derive {
namespace {

constexpr const char* kWeightFactor = "weights_scaling_factor";

void CheckTensorRtSettings(const Model& /*model*/, const Config& settings) {
  RequireKnownSettings(settings, "quant_algo group_size smoothquant_val clamp_val use_meta_recipe");
  settings["quant_algo"].RequireOneOf("FP8 FP8_PER_CHANNEL_PER_TOKEN NVFP4");
}

void UndoTensorRtModule(Weights& weights, const std::string& module, const Tensor& scale,
                        const std::string& algorithm) {
  const std::string name = module + "weight";
  // Some exports have scaling factors for an lm_head that is not quantised. Ignore them, as TensorRT-LLM's loader does.
  if (const Tensor* head = weights.Find(name); name == "lm_head.weight" && head && IsOrdinaryFloat(*head->dtype))
    return;
  if (algorithm == "NVFP4") {
    return weights.Put(name, Nvfp4Recipe(weights.Take(name, {&dtypes::kU8}, 2), scale, weights.Take(scale.name + "_2"),
                                         weights.runtime()));
  }
  // Older exports label their FP8 bytes as I8, because safetensors had no FP8 type at the time.
  Tensor codes = weights.Take(name);
  if (algorithm == "FP8" && *codes.dtype == dtypes::kI8) codes.dtype = &dtypes::kF8E4M3;
  if (*codes.dtype != dtypes::kF8E4M3) RefuseTensor(codes, dtypes::kF8E4M3.name);
  if (!IsOrdinaryFloat(*scale.dtype)) RefuseTensor(scale, "a wider float");
  Recipe recipe(codes, weights.runtime());
  weights.Put(name, recipe.Times(scale, GroupOfScale(recipe, scale)));
}

void UndoTensorRt(Weights& weights, const Config& settings) {
  if (!settings.exists()) {
    weights.Refuse("it has TensorRT-LLM's weights_scaling_factor, and nothing gives its quant_algo",
                   "put its config.json beside it");
  }
  const std::string algorithm = settings["quant_algo"].Text();
  const char* scale_name = algorithm == "FP8_PER_CHANNEL_PER_TOKEN" ? "per_channel_scale" : kWeightFactor;
  for (const std::string& module : weights.StemsOf(scale_name))
    UndoTensorRtModule(weights, module, weights.Take(module + scale_name), algorithm);
  for (const char* suffix : {".activation_scaling_factor", "_cache_scaling_factor", "_cache_rcp_scaling_factor"})
    weights.DropAll(suffix);
}

}  // namespace

constexpr Scheme kTensorRtLlm = {"tensorrt-llm",
                                 [](const Tensor& tensor) { return tensor.name.ends_with(kWeightFactor); },
                                 UndoTensorRt, CheckTensorRtSettings};

}  // namespace tensormount::derive
