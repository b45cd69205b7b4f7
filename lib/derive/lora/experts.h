#pragma once

// Merges LoRA updates into the stacked weights of mixture-of-experts layers.

#include "derive/lora/adapter.h"
#include "derive/lora/loaded_names.h"
#include "source/runtime.h"

namespace tensormount::derive {

// Returns true if PEFT treated stacked square expert matrices as [experts, in, out], false for [experts, out, in], and
// nullopt if the order is unknown. A square shape fits both orders. `others_by_input` gives the order of the adapter's
// non-square expert weights in the same way, and is unset if there are none.
std::optional<bool> IsSquareStackByInput(const LoadedNames& names, const Config& adapter_config,
                                         std::optional<bool> others_by_input);

// Merges a LoRA update into each expert's matrix in `stack`. The stack is [experts, in, out] if `is_by_input`, and
// [experts, out, in] if not. `update.a` must be [experts * rank, in], and `update.b` must be [out, rank * experts].
Tensor MergedExperts(const Tensor& stack, const Update& update, float scale, bool is_by_input, Runtime& runtime);

}  // namespace tensormount::derive
