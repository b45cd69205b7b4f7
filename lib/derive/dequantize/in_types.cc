// ggml's blocks and Marian's integers, whose types have their own decoders.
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

}  // namespace

const Scheme kGgml = {"ggml", IsGgmlBlocks, DecodeQuantisedTypes, nullptr, true};
const Scheme kIntgemm = {"intgemm", IsIntgemm, DecodeQuantisedTypes, nullptr, true};

}  // namespace tensormount::derive
