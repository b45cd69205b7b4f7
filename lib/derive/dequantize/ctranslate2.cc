// Dequantises CTranslate2's INT8 and INT16 weights. Each integer is divided by NAME_scale, which holds either one value
// for each output channel or a single value.
#include "base/text.h"
#include "derive/dequantize/scheme.h"
#include "model/values.h"

namespace tensormount::derive {
namespace {

void UndoCTranslate2(Weights& weights, const Config& /*settings*/) {
  for (const Tensor* tensor : weights.UntouchedFrom("")) {
    if (!tensor->is_quantised_data) continue;
    const std::string& name = tensor->name;
    if (weights.Find(name + "_zero") != nullptr) weights.Refuse(Quoted(name) + " is in CTranslate2's layout for AWQ");
    // Flatten to a matrix, because each filter of a convolution has one scale, like a row of a matrix.
    Tensor matrix = weights.Take(name, {&dtypes::kI8, &dtypes::kI16}, 2);
    matrix.shape = {tensor->shape[0], Product(std::span(tensor->shape).subspan(1)).value_or(0)};
    if (*matrix.dtype == dtypes::kI16) matrix = CastTo(dtypes::kF32, matrix, weights.runtime());
    const Tensor& scales = weights.Take(name + "_scale", {&dtypes::kF32});
    const Group group = scales.element_count() == 1 ? Group() : EachRow();
    Tensor weight = Recipe(matrix, weights.runtime()).DividedBy(scales, group).As(weights.dtype());
    weight.shape = tensor->shape;
    weights.Put(name, std::move(weight));
  }
}

}  // namespace

constexpr Scheme kCTranslate2Integers = {.name = "ctranslate2",
                                         .owns = OwnsNothing,
                                         .undo = UndoCTranslate2,
                                         .is_defined_by_format = true,
                                         .links_scales = true};

}  // namespace tensormount::derive
