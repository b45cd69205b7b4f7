#pragma once

// Matches the updates that PEFT's target_parameters setting produces with the parameters that they change.

#include "derive/lora/adapter.h"
#include "derive/lora/base_model.h"

namespace tensormount::derive {

// PEFT saves such an update under the name of the module that owns the parameter. Returns the parameter's name for each
// such key of `adapter.updates`.
std::map<std::string, std::string> FindTargetedParameters(const Adapter& adapter, const BaseModel& base);

}  // namespace tensormount::derive
