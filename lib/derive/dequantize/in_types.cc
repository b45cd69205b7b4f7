// Dequantises ggml's block types and Marian's intgemm integers. These element types have their own decoders, so most
// need only a cast.
#include "derive/dequantize/scheme.h"
#include "formats/gguf/ggml_types.h"

namespace tensormount::derive {
namespace {

bool IsGgmlBlocks(const Tensor& tensor) {
  return tensor.dtype->kind == dtypes::kQuantised && ggml::IdOf(*tensor.dtype);
}
bool IsIntgemm(const Tensor& tensor) { return tensor.dtype->name.starts_with("intgemm"); }

void DecodeQuantisedTypes(Weights& weights, const Config& /*settings*/) {
  for (const Tensor* tensor : weights.UntouchedFrom("")) {
    if (tensor->dtype->kind == dtypes::kQuantised) weights.Cast(tensor->name);
  }
}

// Dequantises a ggml model. An NVFP4 block has no room for the per-tensor scale, so llama.cpp stores that scale in a
// separate ".scale" tensor. Stacked experts have one such scale each.
void UndoGgml(Weights& weights, const Config& settings) {
  for (const std::string& module : weights.StemsOf(".scale")) {
    const Tensor* codes = weights.Find(module + ".weight");
    if (codes == nullptr || codes->dtype->name != "NVFP4") continue;
    Recipe recipe(weights.Take(codes->name), weights.runtime());
    weights.Put(codes->name, recipe.Times(weights.Take(module + ".scale", {&dtypes::kF32})));
  }
  DecodeQuantisedTypes(weights, settings);
}

}  // namespace

const Scheme kGgml = {"ggml", IsGgmlBlocks, UndoGgml, nullptr, true};
const Scheme kIntgemm = {"intgemm", IsIntgemm, DecodeQuantisedTypes, nullptr, true};

}  // namespace tensormount::derive
