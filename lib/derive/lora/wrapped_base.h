#pragma once

// Extracts the base model from a checkpoint of a whole PEFT model.

#include "derive/lora/adapter.h"

namespace tensormount::derive {

// If `model` is a checkpoint of a whole PEFT model, keeps only the base model's tensors and restores their original
// names. Trainers such as verl save such checkpoints, which hold both the frozen base model and an adapter.
// The checkpoint's own adapter is dropped in favour of `adapter`. Throws if the dropped adapter changes a module that
// `adapter` does not.
void UnwrapBase(Model& model, const Adapter& adapter);

}  // namespace tensormount::derive
