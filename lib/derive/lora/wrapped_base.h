#pragma once

// Extracts the base model from a checkpoint of a whole PEFT model.

#include "derive/lora/adapter.h"

namespace tensormount::derive {

// Trainers such as verl save the whole PEFT model: the frozen base model under PEFT's names, together with the adapter.
// If `model` is such a checkpoint, this keeps only the base model, and restores its original names. `adapter` takes the
// place of the checkpoint's own adapter, so this throws unless `adapter` covers every module that the checkpoint's
// adapter changes.
void UnwrapBase(Model& model, const Adapter& adapter);

}  // namespace tensormount::derive
