#pragma once

#include "formats/pytorch/tensors.h"

// NumPy's arrays as they are pickled.
namespace tensormount::pytorch {

struct PickledArray {
  // None unless `value` is an array, of any class.
  static std::optional<PickledArray> Of(const pickle::Value& value);

  // Its `data` is then a list of them.
  bool holds_objects() const { return data.Is(pickle::Value::Kind::kList); }
  std::variant<Tensor, Skipped> Rebuild(const std::string& name, const Storages& storages) const;

  pickle::Value dtype;  // None for a mask.
  Shape shape;
  Strides strides;  // Empty for C order.
  pickle::Value data;
  pickle::Value mask;  // Of a masked array.
};

// joblib writes an array's bytes between two steps of its pickle.
std::optional<Extent> SkipJoblibData(const pickle::Value& object, Cursor& in);

}  // namespace tensormount::pytorch
