#pragma once

#include "model/model.h"
#include "source/runtime.h"

// The ways in which schemes pack small integers, as types that widen to their values.
namespace tensormount::derive {

// Unsigned numbers of 1 to 8 bits, the lowest bit first, running on across bytes.
const DType& BitStream(uint32_t bits);
extern const DType kHighHalfFirst, kSignedBytes, kFloats;

// The type to read a tensor's own elements as. Null if they cannot be codes.
const DType* CodesOf(const DType& dtype);

// From a matrix of 32-bit words that each hold eight 4-bit codes of a row, its transpose with a byte for each code.
// `columns` says which of the eight the halves of a word's bytes are, from the lowest.
Tensor TransposedHalves(const Tensor& words, const std::array<uint8_t, 8>& columns, Runtime& runtime);

// Integers of 2 or 4 bits as I8.
Tensor OneToAByte(Tensor integers);

// A U8 tensor as the type that its bytes really are.
Tensor Reinterpreted(Tensor bytes, const DType& dtype);

}  // namespace tensormount::derive
