#pragma once

#include "derive/lora/adapter.h"
#include "derive/lora/base_model.h"

namespace tensormount::derive {

// The updates that target_parameters made, which PEFT saves under the name of the module that has the parameter.
// Returns the name of the parameter for each such key of `adapter.updates`.
std::map<std::string, std::string> FindTargetedParameters(const Adapter& adapter, const BaseModel& base);

}  // namespace tensormount::derive
