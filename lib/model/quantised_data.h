#pragma once

// Finds the tensors that hold quantised values, whose scales are in other tensors.

#include "model/model.h"

namespace tensormount {

// Whether the type is E4M3 or E5M2, including their FNUZ variants.
bool IsFp8(const DType& dtype);

// Whether the tensor's type could hold quantised values. Its name and its scales are not considered.
bool MayHoldQuantisedData(const Tensor& tensor);

// Sets `is_quantised_data` on each tensor for which the model has a scale. Scales are recognised by the names that
// quantisers are known to use, such as "x.weight_scale" for "x.weight".
void MarkQuantisedData(Model& model);

}  // namespace tensormount
