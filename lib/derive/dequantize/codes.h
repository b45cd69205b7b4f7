#pragma once

// Unpacks the small integers that quantisation schemes store. Each packing is a DType that decodes to floats.

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount::derive {

// The type for unsigned integers of 1 to 8 bits, packed lowest bit first and continuing across byte boundaries.
const DType& BitStream(uint32_t bits);
extern const DType kHighNibbleFirst, kSignedBytes, kFloats;

// Returns the type whose decoder `Recipe` uses for elements of `dtype`, or null if `dtype` cannot hold quantised
// values.
const DType* CodesOf(const DType& dtype);

// Unpacks and transposes a matrix of 32-bit words, each holding eight 4-bit values of one row. The result has one byte
// for each value. Nibble i of a word, counted from the lowest, belongs to column `columns[i]` of those eight.
Tensor TransposedNibbles(const Tensor& words, const std::array<uint8_t, 8>& columns, Runtime& runtime);

// Unpacks 2-bit or 4-bit integers to I8.
Tensor UnpackedToI8(Tensor integers);

// Relabels a U8 tensor as `dtype`. A tensor of any other type is returned unchanged.
Tensor Reinterpreted(Tensor bytes, const DType& dtype);

}  // namespace tensormount::derive
