// Dequantises ComfyUI's FP8. Each layer's format is described in JSON, which is stored either in a tensor beside the
// weight or in the file's metadata.
#include "base/text.h"
#include "derive/dequantize/fp8.h"
#include "derive/dequantize/scheme.h"
#include "source/compose.h"

namespace tensormount::derive {
namespace {

// Only FP8 is accepted. ComfyUI's other formats store their scales in a tiled (swizzled) order, or rotate the weights
// before quantising them.
void CheckComfyLayer(const Weights& weights, const std::string& module, const Config& layer) {
  const std::string format = (layer.is_object() ? layer["format"] : layer).Text();
  if (!IsListedIn("float8_e4m3fn float8_e5m2", format))
    weights.Refuse(Quoted(module) + " has ComfyUI's format " + Quoted(format) +
                   ", and only its FP8 formats are supported");
  if (layer.is_object()) layer.RequireKnownMembers("format full_precision_matrix_mult orig_dtype num_experts");
}

void UndoComfyUi(Weights& weights, const Config& settings) {
  for (const std::string& module : weights.StemsOf(".comfy_quant")) {
    const Tensor& text = weights.Take(module + ".comfy_quant", {&dtypes::kU8});
    CheckComfyLayer(weights, module, Config::In(text.data, "tensor " + Quoted(text.name)));
  }
  if (const std::optional<std::string> text = weights.TakeMetadata(kComfyUiMetadata)) {
    const Config all = Config::In(Literal(*text, weights.model().files.front().name), kComfyUiMetadata);
    all.RequireKnownMembers("format_version layers");
    for (const auto& [module, layer] : all["layers"].Members()) CheckComfyLayer(weights, module, layer);
  }
  kFp8.undo(weights, settings);
}

}  // namespace

constexpr Scheme kComfyUi = {"comfyui", [](const Tensor& tensor) { return tensor.name.ends_with(".comfy_quant"); },
                             UndoComfyUi, nullptr};

}  // namespace tensormount::derive
