#pragma once

// Matches the tensors of a GGUF with those of the Hugging Face model that it was converted from.

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount::derive {

// Undoes the renaming and row permutation that llama.cpp's converter applies to common decoder families, so that the
// tensors of `gguf` pair with those of `hub`. Where the converter adds 1 to a norm's weight, this adds 1 in `hub` too,
// because subtracting it would not be exact. Returns false, and changes nothing, unless `gguf` is of a known family and
// `hub` has at least one of the resulting names.
bool PairWithHubModel(Model& gguf, Model& hub, Runtime& runtime);

}  // namespace tensormount::derive
