#pragma once

// Reads pickled NumPy arrays.

#include "formats/pytorch/tensors.h"

namespace tensormount::pytorch {

struct PickledArray {
  // Returns nullopt unless `value` is an ndarray or an instance of a subclass.
  static std::optional<PickledArray> Of(const pickle::Value& value);

  // For an object array, `data` is the list of objects.
  bool holds_objects() const { return data.Is(pickle::Value::Kind::kList); }
  std::variant<Tensor, Skipped> Rebuild(const std::string& name, const Storages& storages) const;

  pickle::Value dtype;  // Python's None if this array is a mask.
  Shape shape;
  Strides strides;  // Empty for C order.
  pickle::Value data;
  pickle::Value mask;  // Set only for a masked array.
};

// joblib writes an array's raw bytes between two opcodes of its pickle. If `object` is such an array, skips the bytes
// and returns their extent.
std::optional<Extent> SkipJoblibData(const pickle::Value& object, Cursor& in);

}  // namespace tensormount::pytorch
