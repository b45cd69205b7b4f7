#pragma once

// Serves sparse tensors as dense ones.

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount {

// Says where each stored value of a sparse tensor belongs.
struct SparseIndex {
  uint64_t count = 0;              // The number of stored values.
  std::vector<SourcePtr> sources;  // Every source that `read_places` reads.
  std::string layout;  // Describes whatever else affects the result of `read_places`. It goes into the cache key.
  // Returns the flat C-order index of each of the `count` values, or nullopt if an index is outside the tensor.
  std::function<std::optional<std::vector<uint64_t>>(const ReadOptions&)> read_places;
};

// Returns why a sparse tensor with `count` stored values cannot be served as a dense one, or nullopt if it can.
std::optional<std::string> WhyCannotScatter(const DType& dtype, uint64_t count, const Shape& shape);

// Returns a dense tensor of `shape` that is zero except for `values`. The first read loads the whole index into memory,
// and fails if an index is out of range or repeated.
SourcePtr Scatter(const Tensor& values, SparseIndex index, const Shape& shape, Runtime& runtime);
// Like the overload above, but the positions come from an I64 tensor. For each stored value, `indices` holds either a
// flat C-order index or a list of coordinates.
SourcePtr Scatter(const Tensor& values, const Tensor& indices, const Shape& shape, Runtime& runtime);

}  // namespace tensormount
