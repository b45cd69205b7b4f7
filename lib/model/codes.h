#pragma once

#include "model/model.h"

// A quantised model may store a weight as small numbers, its codes, with their scales in other tensors.
namespace tensormount {

// E4M3 or E5M2, of either kind.
bool IsFp8(const DType& dtype);

// By its type alone.
bool MayHoldCodes(const Tensor& tensor);

// Sets `is_codes` on each tensor that has a scale beside it, under any name that quantisers are known to use.
void MarkCodes(Model& model);

}  // namespace tensormount
