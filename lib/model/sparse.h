#pragma once

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount {

// Says where each stored value of a sparse tensor belongs.
struct SparseIndex {
  uint64_t count = 0;              // Of stored values.
  std::vector<SourcePtr> sources;  // All that `read_places` reads.
  std::string layout;              // All else that decides its result.
  // The place of each of the `count` values in C order, or none if an index is outside the tensor.
  std::function<std::optional<std::vector<uint64_t>>(const ReadOptions&)> read_places;
};

// Why a sparse tensor with `count` stored values cannot be served as a dense one, if there is a reason.
std::optional<std::string> ObjectionToScatter(const DType& dtype, uint64_t count, const Shape& shape);

// Zeros of that shape, but for `values`. The first read takes the whole index into memory, and fails if a place is
// outside the tensor or is repeated.
SourcePtr Scatter(const Tensor& values, SparseIndex index, const Shape& shape, Runtime& runtime);
// The same where `indices` are I64: for each value its place in C order, or its coordinates.
SourcePtr Scatter(const Tensor& values, const Tensor& indices, const Shape& shape, Runtime& runtime);

}  // namespace tensormount
