#pragma once

// Merges LoRA updates into the stacked weights of mixture-of-experts layers.

#include "derive/lora/adapter.h"
#include "derive/lora/loaded_names.h"
#include "source/runtime.h"

namespace tensormount::derive {

// Returns whether PEFT treated a stack of square expert matrices as [experts, in, out] rather than [experts, out, in],
// or nullopt if that is unknown. The shape cannot show it. `others_by_input` is the same fact for the adapter's
// non-square stacks, if it has any.
std::optional<bool> IsSquareStackByInput(const LoadedNames& names, const Config& adapter_config,
                                         std::optional<bool> others_by_input);

// Merges a LoRA update into each expert's matrix in `stack`. The stack is [experts, in, out] if `is_by_input`, and
// [experts, out, in] if not. LoRA's A must be [experts x rank, in], and its B [out, rank x experts].
Tensor MergedExperts(const Tensor& stack, const Update& update, float scale, bool is_by_input, Runtime& runtime);

}  // namespace tensormount::derive
