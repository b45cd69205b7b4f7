// Dequantises optimum-quanto's 8-bit weights. They are INT8 or FP8, with one scale for the tensor or one for each
// output channel.
#include "base/text.h"
#include "derive/dequantize/fp8.h"
#include "derive/dequantize/scheme.h"

namespace tensormount::derive {
namespace {

void UndoQuanto(Weights& weights, const Config& /*settings*/) {
  for (const std::string& name : weights.StemsOf("._data._data")) {
    weights.Refuse(Quoted(name) + " has 2 or 4 bits, for which quanto does not save the weight's shape");
  }
  for (const std::string& name : weights.StemsOf("._data")) {
    const Tensor& codes =
        weights.Take(name + "._data", {&dtypes::kI8, &dtypes::kF8E4M3, &dtypes::kF8E5M2, &dtypes::kF8E4M3Fnuz}, 2);
    const Tensor& scale = weights.Take(name + "._scale", {&dtypes::kF32, &dtypes::kF16, &dtypes::kBF16});
    weights.Put(name, ScaledByOutput(codes, scale, weights.dtype(), weights.runtime()));
  }
  // Drop the activation scales of all modules. Even norm layers have them, although their weights are not quantised.
  weights.DropAll(".input_scale");
  weights.DropAll(".output_scale");
}

void CheckQuantoSettings(const Model& /*model*/, const Config& settings) {
  RequireKnownSettings(settings, "weights weights_dtype activations");
}

}  // namespace

constexpr Scheme kQuanto = {
    "quanto",
    [](const Tensor& tensor) { return tensor.name.ends_with("weight._data") || tensor.name.ends_with("._data._data"); },
    UndoQuanto, CheckQuantoSettings};

}  // namespace tensormount::derive
