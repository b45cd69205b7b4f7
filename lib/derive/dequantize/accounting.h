#pragma once

#include "derive/dequantize/scheme.h"

namespace tensormount::derive {

// Whether it is a matrix of small numbers, and no mask or list of positions.
bool LooksLikeCodes(const Tensor& tensor);

// For when `scheme` has taken all that it knows. Drops the scales of activations, and refuses the model if any other
// tensor is left that could have a part in a weight's value.
void AccountForRest(Weights& weights, const Scheme& scheme, const Config& settings);

}  // namespace tensormount::derive
