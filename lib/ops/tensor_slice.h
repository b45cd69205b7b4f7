#pragma once

// Selects a part of a tensor with NumPy's index syntax.

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount {

// A slice of a tensor, selected as by NumPy's basic indexing. The tensor's values must be decodable.
class TensorSlice {
 public:
  // Parses NAME or NAME[0:4,-1,...]. Throws if there is no such tensor, or if its values cannot be decoded.
  static TensorSlice Parse(const Model& model, const std::string& text);

  const Tensor& tensor() const { return *tensor_; }
  const Shape& shape() const { return shape_; }
  // Converts `index`, a position in the slice, to a flat element index in the whole tensor.
  uint64_t ElementAt(std::span<const uint64_t> index) const;
  // The slice as a float32 tensor. Throws if the slice has a negative step.
  Tensor AsTensor(Runtime& runtime) const;

 private:
  explicit TensorSlice(const Tensor& tensor) : tensor_(&tensor) {}
  void Choose(std::string_view item, uint64_t size, uint64_t stride);
  [[noreturn]] void Fail(std::string_view cause) const;

  const Tensor* tensor_;
  uint64_t first_ = 0;
  Shape shape_;
  std::vector<int64_t> steps_;
};

}  // namespace tensormount
