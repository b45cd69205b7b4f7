#pragma once

#include <cstdint>

#include "model/model.h"

namespace tensormount::ggml {

// Null for an id that is retired or newer than this table.
const DType* TypeOf(uint32_t id);

// `data` from a big-endian file, or null for a type whose multi-byte fields nobody has defined there.
SourcePtr FromBigEndianFile(SourcePtr data, const DType& dtype);

}  // namespace tensormount::ggml
