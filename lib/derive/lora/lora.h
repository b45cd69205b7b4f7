#pragma once

// The pass that merges a LoRA adapter into a model.

#include "open/place.h"

namespace tensormount::derive {

// Merges the PEFT adapter at `source`, which is any SOURCE with adapter_config.json beside it. Throws kUsage if it does
// not fit the model, and kUnsupported for a variant that a merge would get wrong.
Pass Lora(std::string source);

}  // namespace tensormount::derive
