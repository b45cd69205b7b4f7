#pragma once

// Coding::Narrow, which compresses BF16. The top two mantissa bits correlate with the exponent, so they are
// entropy-coded together with it. Trained weights span fewer than 64 exponents, so six bits of exponent and those two
// mantissa bits fit in one byte.

#include <optional>

#include "base/bytes.h"

namespace tensormount::pack {

// Returns nullopt if the exponents span too wide a range, the element count is not a multiple of four, or nothing is
// saved.
std::optional<Bytes> EncodeNarrow(ByteSpan elements);
bool DecodeNarrow(ByteSpan stored, MutableByteSpan elements);

}  // namespace tensormount::pack
