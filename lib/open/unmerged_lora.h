#pragma once

// Detects a model that was saved with its LoRA adapter not merged.

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount {

// A trainer such as verl saves the whole PEFT model: the frozen base, with the LoRA matrices beside it. If `model` is
// such a model and has a config.json, a loader would mistake it for the trained model, so the merged weights are listed
// as skipped. Without a config.json it is only a set of tensors, and gets a warning.
void NoteUnmergedLora(Model& model, const Runtime& runtime);

}  // namespace tensormount
