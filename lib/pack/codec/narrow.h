#pragma once

#include <optional>

#include "base/bytes.h"

// BF16 with two bits of the mantissa entropy-coded beside the exponent, on which they depend. That fits in a byte
// because trained weights use fewer than 64 exponents.
namespace tensormount::pack {

// None if they use more, or their number is no multiple of four.
std::optional<Bytes> EncodeNarrow(ByteSpan elements);
bool DecodeNarrow(ByteSpan stored, MutableByteSpan elements);

}  // namespace tensormount::pack
