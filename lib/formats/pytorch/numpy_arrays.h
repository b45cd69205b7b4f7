#pragma once

// Reads pickled NumPy arrays.

#include "formats/pytorch/tensors.h"

namespace tensormount::pytorch {

struct PickledArray {
  // Returns nullopt unless `value` is an ndarray or an instance of a subclass.
  static std::optional<PickledArray> Of(const pickle::Value& value);

  // Whether this is an array of Python objects. If so, `data` is the list of those objects.
  bool holds_objects() const { return data.Is(pickle::Value::Kind::kList); }
  std::variant<Tensor, Skipped> Rebuild(const std::string& name, const Storages& storages) const;

  pickle::Value dtype;  // The pickled numpy.dtype. None if this is the boolean mask of a masked array.
  Shape shape;
  Strides strides;  // Empty for C order.
  pickle::Value data;
  pickle::Value mask;  // Set only for a masked array.
};

// joblib writes an array's raw bytes between two opcodes of its pickle. If `object` is such an array, skips the bytes
// and returns their extent.
std::optional<Extent> SkipJoblibData(const pickle::Value& object, Cursor& in);

}  // namespace tensormount::pytorch
