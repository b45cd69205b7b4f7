#pragma once

// Supports PEFT's target_parameters setting, which applies LoRA to individual parameters instead of whole modules.

#include "derive/lora/adapter.h"
#include "derive/lora/base_model.h"

namespace tensormount::derive {

// Finds the parameter that each target_parameters update changes. PEFT saves such an update under the module's name,
// without the parameter's name. The result maps a key of `adapter.updates` to the parameter's full name. Ordinary LoRA
// updates are not included.
std::map<std::string, std::string> FindTargetedParameters(const Adapter& adapter, const BaseModel& base);

}  // namespace tensormount::derive
