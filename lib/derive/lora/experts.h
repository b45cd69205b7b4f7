#pragma once

// Merges LoRA updates into the stacked weights of mixture-of-experts layers.

#include "derive/lora/adapter.h"
#include "derive/lora/loaded_names.h"
#include "source/runtime.h"

namespace tensormount::derive {

// Whether PEFT treated a stack of square expert matrices as [experts, in, out], which their shape cannot show. Returns
// nullopt if that is unknown. `others_by_input` is the answer for the adapter's non-square stacks, if it has any.
std::optional<bool> IsSquareStackByInput(const LoadedNames& names, const Config& adapter_config,
                                         std::optional<bool> others_by_input);

// Adds each expert's share of the update to its matrix in `stack`, which is [experts, out, in], or [experts, in, out]
// if `is_by_input`. A must be [experts x rank, in], and B [out, rank x experts].
Tensor MergedExperts(const Tensor& stack, const Update& update, float scale, bool is_by_input, Runtime& runtime);

}  // namespace tensormount::derive
