// FP8 weights with a scale for the tensor, for each row or for each block. A scale multiplies, even one called _inv.
#include "base/text.h"
#include "derive/dequantize/scheme.h"

namespace tensormount::derive {
namespace {

const Tensor* TakeFp8Scale(Weights& weights, const std::string& name) {
  std::vector<std::string> names = {name + "_scale_inv", name + "_scale"};
  if (name.ends_with("weight")) {
    const std::string module = name.substr(0, name.rfind("weight"));
    names.insert(names.end(), {module + "qscale_weight", module + "scale_weight"});
  }
  const auto found = std::ranges::find_if(names, [&](const std::string& one) { return weights.Find(one) != nullptr; });
  return found == names.end() ? nullptr : &weights.Take(*found);
}

// The size of a block never comes from the shapes, which do not tell it when the last one is cut.
Group Fp8GroupOf(const Recipe& recipe, const Tensor& scale, const Config& block_size) {
  std::vector<Group> groups = {{}, EachRow()};
  if (block_size.exists()) {
    const std::vector<Config> sides = block_size.Items();
    if (sides.size() != 2) block_size.Refuse();
    groups.insert(groups.begin(), Group{static_cast<uint64_t>(sides[0].Integer(1, kLargestGroup)),
                                        static_cast<uint64_t>(sides[1].Integer(1, kLargestGroup))});
  }
  const auto fitting = std::ranges::find_if(groups, [&](const Group& group) { return recipe.Fits(scale, group); });
  // Squeezed, a scale for each column of a square matrix would pass for one for each row.
  const bool is_by_column =
      scale.shape.size() >= 2 && scale.shape.back() > 1 && fitting == groups.end() - 1 && scale.shape.rbegin()[1] == 1;
  if (fitting == groups.end() || is_by_column) {
    RefuseTensor(scale, block_size.exists() ? "a scale for each block of " + block_size.Text()
                                            : "one scale, or one for each row, since no weight_block_size is given");
  }
  return *fitting;
}

void UndoFp8Method(Weights& weights, const Config& settings) {
  weights.TakeIfThere("scaled_fp8");  // ComfyUI's sign that there are scales.
  UndoFp8(weights, settings["weight_block_size"]);
}

}  // namespace

bool IsFp8(const DType& dtype) { return dtype.name.starts_with("F8_E4") || dtype.name.starts_with("F8_E5"); }

void UndoFp8(Weights& weights, const Config& block_size) {
  const Model& model = weights.model();
  const bool is_whole = !model.is_selection && FindShortfall(model.skipped, Need::kEveryWeight) == nullptr;
  for (const Tensor* tensor : weights.UntouchedFrom("")) {
    if (!IsFp8(*tensor->dtype) || weights.Find(tensor->name) == nullptr) continue;
    if (const Tensor* scale = TakeFp8Scale(weights, tensor->name)) {
      if (scale->dtype->kind != DType::Kind::kFloat || IsFp8(*scale->dtype)) RefuseTensor(*scale, "a wider float");
      Recipe recipe(weights.Take(tensor->name), weights.runtime());
      weights.Put(tensor->name, recipe.Times(*scale, Fp8GroupOf(recipe, *scale, block_size)));
    } else if (is_whole) {
      weights.Cast(tensor->name);
    } else {
      weights.Refuse("the scale of " + Quoted(tensor->name) + " may be among what is left out",
                     {"open all shards, and put ", Term::kDequantizeOption, " before the options that choose tensors"});
    }
  }
}

constexpr Scheme kFp8 = {"fp8", [](const Tensor& tensor) { return IsFp8(*tensor.dtype); }, UndoFp8Method};

}  // namespace tensormount::derive
