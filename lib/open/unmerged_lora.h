#pragma once

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount {

// A trainer such as verl saves the whole PEFT model: the frozen base, with the LoRA's matrices beside it. If `model` is
// one and has a config.json, a loader would take it for the trained model, so the merged weights are listed as skipped.
// Without a config.json it is only a set of tensors, and gets a warning.
void NoteUnmergedLora(Model& model, const Runtime& runtime);

}  // namespace tensormount
