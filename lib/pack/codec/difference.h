#pragma once

#include <optional>

#include "base/bytes.h"
#include "model/dtype.h"
#include "pack/codec/entropy.h"

// A chunk stored as its difference from as many other bytes.
namespace tensormount::pack {

// `dtype` is null for other data. The result may be longer than the original.
Bytes EncodeDifference(ByteSpan bytes, ByteSpan reference, const DType* dtype, Goal goal);

// None if `stored` is malformed.
std::optional<Bytes> DecodeDifference(ByteSpan stored, ByteSpan reference, uint8_t* lent = nullptr);

}  // namespace tensormount::pack
