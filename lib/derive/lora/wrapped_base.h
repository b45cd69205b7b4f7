#pragma once

#include "derive/lora/adapter.h"

namespace tensormount::derive {

// A trainer such as verl saves the whole PEFT model: the frozen base under PEFT's names, with the adapter among it.
// If `model` is one, this leaves only the base, under its own names. `adapter` takes the place of the adapter that is
// left out, so this throws unless it changes the same modules.
void UnwrapBase(Model& model, const Adapter& adapter);

}  // namespace tensormount::derive
