#pragma once

// Checks that dequantisation left no scale or quantised tensor unused.

#include "derive/dequantize/scheme.h"

namespace tensormount::derive {

// Whether the tensor looks like quantised weights: a matrix of a narrow type that is not named like a mask or an index.
bool LooksQuantised(const Tensor& tensor);

// Call this after `scheme` has taken every tensor that it recognises. Drops activation scales, and refuses the model if
// any remaining tensor could affect a weight's value.
void RequireNoLeftoverTensors(Weights& weights, const Scheme& scheme, const Config& settings);

}  // namespace tensormount::derive
