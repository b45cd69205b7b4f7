#pragma once

#include "derive/dequantize/weights.h"

// GPTQ's and AWQ's packings of `qweight`, `qzeros` and `scales`, which AutoRound writes too.
namespace tensormount::derive {

// How many inputs of a module share each row of its `scales`. Less than 1 means all of them.
using GroupSizeOf = std::function<int64_t(const Tensor& scales, uint64_t inputs)>;

struct GptqPacking {
  bool is_version_1 = true;  // It stores each zero point less one.
  bool is_symmetric = false;
  bool needs_group_index = false;
  std::optional<uint32_t> bits;  // None if modules have their own settings. The shapes then tell.
  GroupSizeOf group_size;
  std::string relabel;  // The remedy if the zero points are those of the other version.
};

void UndoGptqPacking(Weights& weights, const GptqPacking& packing);
void UndoAwqPacking(Weights& weights, const GroupSizeOf& group_size);

}  // namespace tensormount::derive
