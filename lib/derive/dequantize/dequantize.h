#pragma once

#include "open/place.h"

namespace tensormount::derive {

// Shows quantised weights as `dtype`, or if that is null as the model's own float type. Throws kUnsupported for a
// variant that it cannot be sure of, and kUsage if nothing is quantised.
Pass Dequantize(const DType* dtype);

struct Quantisation {
  std::string scheme;      // Empty if there is none. It may be one that Dequantize refuses.
  bool has_codes = false;  // Some tensors are not the weights, but what those are computed from.
};

// If tensors look like codes and the configuration cannot be read, they count as codes.
Quantisation QuantisationOf(const Model& model);

}  // namespace tensormount::derive
