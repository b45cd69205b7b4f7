#pragma once

// Delta coding: stores a chunk as its difference from a reference of the same size.

#include <optional>

#include "base/bytes.h"
#include "model/dtype.h"
#include "pack/codec/goal.h"

namespace tensormount::pack {

// `dtype` is null for non-tensor data. The result may be longer than the original.
Bytes EncodeDifference(ByteSpan bytes, ByteSpan reference, const DType* dtype, Goal goal);

// Returns nullopt if `stored` is malformed.
std::optional<Bytes> DecodeDifference(ByteSpan stored, ByteSpan reference, uint8_t* destination = nullptr);

}  // namespace tensormount::pack
