#pragma once

// Unpacks the small integers that quantisation schemes store. Each packing is a DType that decodes to floats.

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount::derive {

// The type for unsigned integers of 1 to 8 bits, packed lowest bit first and continuing across byte boundaries.
const DType& BitStream(uint32_t bits);
extern const DType kHighNibbleFirst, kSignedBytes, kFloats;

// Returns a type that can decode elements of `dtype` to floats for a `Recipe`. For example, U8 gives BitStream(8).
// Returns null if `dtype` cannot hold quantised values.
const DType* CodesOf(const DType& dtype);

// Unpacks a matrix of 32-bit words to one byte for each value, and transposes it. Each word holds the 4-bit values of
// eight adjacent columns. `columns` gives their order: nibble i, counted from the lowest, holds column `columns[i]`.
Tensor TransposedNibbles(const Tensor& words, const std::array<uint8_t, 8>& columns, Runtime& runtime);

// Unpacks 2-bit or 4-bit integers to I8.
Tensor UnpackedToI8(Tensor integers);

// Relabels a U8 tensor as `dtype`. A tensor of any other type is returned unchanged.
Tensor Reinterpreted(Tensor bytes, const DType& dtype);

}  // namespace tensormount::derive
