#pragma once

// Supports PEFT's target_parameters setting, which applies LoRA to individual parameters instead of whole modules.

#include "derive/lora/adapter.h"
#include "derive/lora/base_model.h"

namespace tensormount::derive {

// Returns a map from keys of `adapter.updates` to the names of the parameters that they change. It covers only the
// updates that come from target_parameters, which PEFT saves under the name of the parameter's module.
std::map<std::string, std::string> FindTargetedParameters(const Adapter& adapter, const BaseModel& base);

}  // namespace tensormount::derive
