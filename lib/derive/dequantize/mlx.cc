// Dequantises MLX. Its affine mode is value * scale + bias, with a scale and bias for each group along a row. Its other
// modes store FP4 or FP8 values, with a scale for each group.
#include <set>

#include "derive/dequantize/codes.h"
#include "derive/dequantize/scheme.h"

namespace tensormount::derive {
namespace {

void UndoMlxModule(Weights& weights, const std::string& module, const Config& settings) {
  const Tensor& codes = weights.Take(module + ".weight", {&dtypes::kU32}, 2);
  const auto bits = static_cast<uint32_t>(settings["bits"].Integer(2, 8));
  const Group group = EachRow(settings["group_size"].Integer(1, kLargestGroup));
  Shape shape = codes.shape;
  shape.back() = shape.back() * 32 / bits;
  if (shape.back() % group.columns != 0) RefuseTensor(codes, "whole groups");

  const std::string mode = settings["mode"].Text("affine");
  if (mode == "affine") {
    const Tensor& scales = weights.Take(module + ".scales", {&dtypes::kF16, &dtypes::kBF16, &dtypes::kF32});
    // MLX computes in the type of the scales, so round after the multiplication and again after the addition.
    return weights.Put(codes.name, Recipe(codes, BitStream(bits), shape, weights.runtime())
                                       .Times(scales, group)
                                       .RoundedTo(*scales.dtype)
                                       .Plus(weights.Take(module + ".biases"), group)
                                       .RoundedTo(*scales.dtype));
  }
  if (mode != "mxfp4" && mode != "nvfp4" && mode != "mxfp8") settings["mode"].Refuse();
  const Tensor scales = Reinterpreted(weights.Take(module + ".scales", {&dtypes::kU8}),
                                      mode == "nvfp4" ? dtypes::kF8E4M3 : dtypes::kF8E8M0);
  weights.Put(
      codes.name,
      Recipe(codes, mode == "mxfp8" ? dtypes::kF8E4M3 : dtypes::kF4, shape, weights.runtime()).Times(scales, group));
}

bool IsMlxCodes(const Tensor& tensor) { return *tensor.dtype == dtypes::kU32 && tensor.name.ends_with(".weight"); }

// Checks MLX's quantisation settings. A key may be a module's name, with that module's own settings as its value. A key
// that matches no module is refused: the module may have been renamed, and would then silently get the default
// settings. The exception is when the user has filtered the tensors, since the filter may have removed the module.
void CheckMlxSettings(const Model& model, const Config& settings) {
  constexpr std::string_view kKnown = "bits group_size mode";
  std::set<std::string_view> modules;
  for (const Tensor& tensor : model.tensors) modules.insert(ModuleOf(tensor.name));
  settings.RequireKnownMembers([&](std::string_view key) {
    return IsListedIn(kKnown, key) || modules.contains(key) || (model.is_selection && settings[key].is_object());
  });
  for (const auto& [module, own] : settings.Members()) {
    if (own.is_object()) own.RequireKnownMembers(kKnown);
  }
}

void UndoMlx(Weights& weights, const Config& settings) {
  if (!settings.exists()) {
    weights.Refuse("it looks like MLX, and nothing gives its settings", "put its config.json beside it");
  }
  for (const std::string& module : weights.StemsOf(".weight")) {
    if (!IsMlxCodes(*weights.Find(module + ".weight"))) continue;
    UndoMlxModule(weights, module, settings[module].is_object() ? settings[module] : settings);
  }
}

}  // namespace

const Scheme kMlx = {"mlx", IsMlxCodes, UndoMlx, CheckMlxSettings};

}  // namespace tensormount::derive
