#pragma once

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount::derive {

inline constexpr uint64_t kLongestRow = 1 << 24;

// How a tensor's values come from other sources.
struct Formula {
  std::string name;               // Tells it from every other formula, parameters included.
  std::vector<SourcePtr> inputs;  // All that it reads. Errors name the first.
  uint64_t row_size = 1;          // It is asked for whole rows, of which the last may be short.
  CachePolicy policy = CachePolicy::kOnRequest;
  uint64_t least_rows = 1;  // For one that has much to prepare each time.
  // Writes some elements as that type, and returns whether any overflowed it. Any thread may call it.
  std::function<bool(Extent, const DType&, uint8_t*, const ReadOptions&)> compute;
};

// The values as `dtype`, which is F32, F16 or BF16. They are always computed in the same blocks, so
// that they cannot depend on how they are read. A block in which one overflows `dtype` fails to read.
Tensor Computed(std::string name, const DType& dtype, Shape shape, Formula formula, Runtime& runtime);

// Rounds each in place to what F32, F16 or BF16 can hold.
void RoundFloats(const DType& dtype, std::span<float> values);

// Whether Computed can give that type.
bool IsOrdinaryFloat(const DType& dtype);

// With its last two axes swapped. It is only a step on the way, so the disk cache does not keep it.
Tensor Transposed(const Tensor& tensor, Runtime& runtime);

// A tensor of shape 1.
Tensor Constant(float value);

}  // namespace tensormount::derive
