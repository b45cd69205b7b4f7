#pragma once

// Detects a model that was saved with its LoRA adapter not merged.

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount {

// Checks whether `model` is a whole PEFT model, as trainers such as verl save: the frozen base weights, with the
// unmerged LoRA matrices next to them. If such a model has a config.json, a loader would mistake it for the trained
// model, so "the merged weights" are added to `model.skipped` as missing. Without a config.json it is only a set of
// tensors, and the user just gets a warning.
void NoteUnmergedLora(Model& model, const Runtime& runtime);

}  // namespace tensormount
