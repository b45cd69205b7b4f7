#pragma once

// GPTQ's and AWQ's packings of `qweight`, `qzeros` and `scales`, which AutoRound writes too.

#include "derive/dequantize/weights.h"

namespace tensormount::derive {

// Returns how many input channels share each row of a module's `scales`. A result below 1 means all of them.
using GroupSizeOf = std::function<int64_t(const Tensor& scales, uint64_t inputs)>;

struct GptqPacking {
  bool is_version_1 = true;  // Version 1 stores each zero point minus 1.
  bool is_symmetric = false;
  bool needs_group_index = false;
  // Unset if modules have their own settings. The width is then inferred from the shapes.
  std::optional<uint32_t> bits;
  GroupSizeOf group_size;
  std::string relabel;  // The remedy if the zero points are those of the other version.
};

void UndoGptqPacking(Weights& weights, const GptqPacking& packing);
void UndoAwqPacking(Weights& weights, const GroupSizeOf& group_size);

}  // namespace tensormount::derive
