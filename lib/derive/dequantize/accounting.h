#pragma once

// Checks that dequantisation left no scale or quantised tensor unused.

#include "derive/dequantize/scheme.h"

namespace tensormount::derive {

// Whether the tensor looks like quantised weights: a matrix of a narrow type that is not named like a mask or an index.
bool LooksQuantised(const Tensor& tensor);

// Drops the activation scales, and refuses the model if any other remaining tensor could affect a weight's value. Call
// this after `scheme` has consumed every tensor that it recognises.
void RequireNoLeftoverTensors(Weights& weights, const Scheme& scheme, const Config& settings);

}  // namespace tensormount::derive
