#pragma once

// Delta coding: stores a chunk as its difference from other data of the same size, called the reference.

#include <optional>

#include "base/bytes.h"
#include "model/dtype.h"
#include "pack/codec/goal.h"

namespace tensormount::pack {

// Encodes `bytes` as a difference from `reference`. `dtype` is null for non-tensor data. The result may be
// longer than `bytes`.
Bytes EncodeDifference(ByteSpan bytes, ByteSpan reference, const DType* dtype, Goal goal);

// Returns nullopt if `stored` is malformed.
std::optional<Bytes> DecodeDifference(ByteSpan stored, ByteSpan reference, uint8_t* destination = nullptr);

}  // namespace tensormount::pack
