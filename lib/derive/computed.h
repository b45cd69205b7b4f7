#pragma once

// Tensors whose values are computed from other tensors as they are read.

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount::derive {

inline constexpr uint64_t kLongestRow = 1 << 24;

// Describes how to compute a tensor's values from other sources.
struct Formula {
  std::string name;               // Identifies the formula and its parameters in cache keys, so it must be unique.
  std::vector<SourcePtr> inputs;  // Every source that `compute` reads. Error messages name the first of them.
  uint64_t row_size = 1;  // `compute` is called for whole rows of this many elements. The last row may be short.
  CachePolicy policy = CachePolicy::kOnRequest;
  uint64_t min_rows = 1;  // The fewest rows to compute at once, for formulas with a high cost per call.
  // Writes a range of elements as the given type, and returns whether any overflowed. Any thread may call it.
  std::function<bool(Extent, const DType&, uint8_t*, const ReadOptions&)> compute;
};

// Returns a tensor of the formula's values as `dtype`, which is F32, F16 or BF16. The values are computed in blocks
// with fixed boundaries, so they cannot depend on the pattern of reads. Reading a block fails if any value in it
// overflows `dtype`.
Tensor Computed(std::string name, const DType& dtype, Shape shape, Formula formula, Runtime& runtime);

// Rounds `values` in place to the precision of `dtype`, which is F32, F16 or BF16.
void RoundFloats(const DType& dtype, std::span<float> values);

// Whether the type is F32, F16 or BF16, which are the types that Computed can produce.
bool IsOrdinaryFloat(const DType& dtype);

// Swaps the last two axes. The result is only an input to further computation, so by default the disk cache does not
// keep it.
Tensor Transposed(const Tensor& tensor, Runtime& runtime);

// An F32 tensor with one element.
Tensor Constant(float value);

}  // namespace tensormount::derive
