#pragma once

// Detects a model that was saved with its LoRA adapter not merged.

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount {

// Reports a model that holds frozen base weights together with unmerged LoRA matrices. Trainers such as verl save PEFT
// models in this way. If the model has a config.json, a loader would mistake it for the trained model. This function
// then marks the model as incomplete, by adding "the merged weights" to `model.skipped`. Without a config.json the
// model is only a set of tensors, so the user just gets a warning.
void NoteUnmergedLora(Model& model, const Runtime& runtime);

}  // namespace tensormount
