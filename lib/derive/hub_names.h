#pragma once

// Matches the tensors of a GGUF with those of the Hugging Face model that it was converted from.

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount::derive {

// Makes the tensors of `gguf` comparable with those of the Hugging Face model `hub`, by undoing the renaming and row
// permutation that llama.cpp's converter applies. For some families the converter also adds 1 to the norm weights.
// Subtracting 1 would not be exact, so this adds 1 to the norms of `hub` instead.
// Returns false and changes nothing if `gguf` is not of a known decoder family, or if none of its tensors matches a
// name in `hub`.
bool PairWithHubModel(Model& gguf, Model& hub, Runtime& runtime);

}  // namespace tensormount::derive
