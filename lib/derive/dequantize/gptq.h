#pragma once

// Decodes the `qweight`, `qzeros` and `scales` tensors of GPTQ and AWQ. AutoRound writes the same layouts.

#include "derive/dequantize/weights.h"

namespace tensormount::derive {

// Returns how many input channels share each row of a module's `scales`. A result below 1 means all of them.
using GroupSizeOf = std::function<int64_t(const Tensor& scales, uint64_t inputs)>;

struct GptqPacking {
  bool is_version_1 = true;  // Version 1 stores each zero point minus 1.
  bool is_symmetric = false;
  bool needs_group_index = false;
  // The number of bits in each value. Unset if modules have their own settings, in which case it is inferred from each
  // module's shapes.
  std::optional<uint32_t> bits;
  GroupSizeOf group_size;
  std::string relabel;  // The advice to give the user if the zero points show that the declared version is wrong.
};

void UndoGptqPacking(Weights& weights, const GptqPacking& packing);
void UndoAwqPacking(Weights& weights, const GroupSizeOf& group_size);

}  // namespace tensormount::derive
