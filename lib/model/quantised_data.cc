#include "model/quantised_data.h"

#include <unordered_set>

#include "model/names.h"

namespace tensormount {
namespace {

std::string_view Before(std::string_view name, const char* separators) {
  const size_t at = name.find_last_of(separators);
  return at == std::string_view::npos ? name : name.substr(0, at);
}

// Whether the tensor is a counter, a mask or a table of positions. Such integers are not quantised weights, even if
// their module also has a tensor that is named like a scale.
bool IsBookkeeping(const Tensor& tensor) {
  return tensor.shape.empty() || std::ranges::any_of(std::array{"mask", "_index", "_ids"},
                                                     [&](const char* end) { return tensor.name.ends_with(end); });
}

// The set of tensors and modules that have a quantisation scale. The set is inferred from the scales' names: for
// example, "x.weight_scale" adds "x.weight" and "x".
class ScaledNames {
 public:
  explicit ScaledNames(const Model& model) : is_exact_(model.format == "tflite") {
    for (const Tensor& tensor : model.tensors) {
      if (IsNamedLikeScale(tensor.name) && !IsActivationScale(LastComponentOf(tensor.name))) Add(tensor.name);
    }
    for (const MetadataEntry& entry : model.metadata) {
      if (entry.key.ends_with(".q_scale")) Add(entry.key);  // PyTorch stores a per-tensor scale as metadata.
    }
  }

  bool Covers(const Tensor& tensor) const {
    const std::string_view name = tensor.name;
    if (names_.contains(name)) return true;
    return !is_exact_ && !IsBookkeeping(tensor) &&
           (names_.contains(ModuleOf(name)) || names_.contains(Before(name, "/")) ||
            names_.contains(Before(name, "_")));
  }

 private:
  void Add(std::string_view scale) {
    if (const std::string_view module = ModuleOf(scale); !module.empty() || scale == "scales" || scale == "SCB") {
      names_.insert(module);
      if (module.ends_with("_quantizer")) names_.insert(Before(module, "_"));
    }
    if (const size_t at = scale.rfind("_scale"); at != std::string_view::npos) names_.insert(scale.substr(0, at));
    if (!is_exact_) names_.insert(Before(scale, "/"));
  }

  // If true, a scale applies only to the tensor with exactly the matching name, and not to the rest of the module.
  // TFLite needs this. Its scales always match exactly, and tensors with similar names may hold unquantised integers,
  // such as shapes and paddings.
  bool is_exact_;
  std::unordered_set<std::string_view> names_;
};

}  // namespace

bool IsFp8(const DType& dtype) { return dtype.name.starts_with("F8_E4") || dtype.name.starts_with("F8_E5"); }

bool MayHoldQuantisedData(const Tensor& tensor) {
  const DType& dtype = *tensor.dtype;
  if (dtype.kind == dtypes::kFloat) return dtype.block_bytes <= dtype.block_elements;
  return dtype.kind == dtypes::kQuantised ||
         ((dtype.kind == dtypes::kSigned || dtype.kind == dtypes::kUnsigned) && dtype.block_bytes < 8);
}

void MarkQuantisedData(Model& model) {
  if (std::ranges::none_of(model.tensors, MayHoldQuantisedData)) return;
  const ScaledNames scaled(model);
  bool has_scaled_fp8 = false;
  for (Tensor& tensor : model.tensors) {
    if (!MayHoldQuantisedData(tensor) || tensor.multiplier || IsNamedLikeScale(tensor.name)) continue;
    const bool is_float_bias = IsFp8(*tensor.dtype) && LastComponentOf(tensor.name) == "bias";
    tensor.is_quantised_data |= !is_float_bias && scaled.Covers(tensor);
    has_scaled_fp8 |= tensor.is_quantised_data && IsFp8(*tensor.dtype);
  }
  // If any FP8 tensor has a scale, assume that every FP8 matrix needs one, even if its scale is missing.
  for (Tensor& tensor : model.tensors)
    tensor.is_quantised_data |= has_scaled_fp8 && IsFp8(*tensor.dtype) && tensor.shape.size() >= 2;
}

}  // namespace tensormount
