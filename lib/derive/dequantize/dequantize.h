#pragma once

// Detects how a model is quantised, and dequantises it.

#include "open/place.h"

namespace tensormount::derive {

// Returns a function that replaces a model's quantised weights with `dtype`, or with the model's own float type if
// `dtype` is null. The function throws kUnsupported for a variant that it cannot decode with certainty, and kUsage if
// nothing is quantised.
Pass Dequantize(const DType* dtype);

struct Quantisation {
  std::string scheme;      // Empty if the model is not quantised. It may name a scheme that Dequantize refuses.
  bool has_codes = false;  // True if some tensors hold quantised values that need scales to become weights.
};

// Detects the model's quantisation scheme. If the configuration cannot be read, the tensors alone decide, and the
// result has `has_codes` set.
Quantisation QuantisationOf(const Model& model);

}  // namespace tensormount::derive
