#pragma once

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount {

// Zeros of that shape, but for `values`. `indices` are I64: for each value its place in C order, or its coordinates.
// The first read takes all of them into memory, and fails if one is outside or is repeated.
SourcePtr Scatter(const Tensor& values, const Tensor& indices, const Shape& shape, Runtime& runtime);

}  // namespace tensormount
