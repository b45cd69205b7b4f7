#pragma once

// Merges a LoRA adapter into a model.

#include "open/place.h"

namespace tensormount::derive {

// Returns a function that merges a PEFT adapter into a model. `source` is the path or URL of the adapter, which has an
// adapter_config.json beside its weights. The function throws kUsage if the adapter does not fit the model, and
// kUnsupported for a LoRA variant that a merge would get wrong.
Pass Lora(std::string source);

}  // namespace tensormount::derive
