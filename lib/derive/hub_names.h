#pragma once

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount::derive {

// Undoes what llama.cpp's converter does to the names and the order of rows, for the common families of decoders, so
// that the tensors pair with those of `hub`. Where it adds to a norm, `hub` gets the same, which unlike taking it away
// is exact. False, with no change, unless the first is such a GGUF and the second has the names that result.
bool PairWithHubModel(Model& gguf, Model& hub, Runtime& runtime);

}  // namespace tensormount::derive
