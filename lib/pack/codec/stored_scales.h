#pragma once

// Encodes and decodes the scales that are stored with an FP8 chunk of Coding::Predicted.

#include "pack/codec/predict.h"

namespace tensormount::pack {

Bytes EncodeScaling(const Scaling& scaling);

// Parses the scales at the front of `stored` and advances past them. Returns nullopt if they are malformed.
std::optional<Scaling> TakeScaling(ByteSpan& stored, size_t elements);

}  // namespace tensormount::pack
