#pragma once

// The table of ggml's tensor types.

#include <cstdint>

#include "model/model.h"

namespace tensormount::ggml {

// Returns the type with this ggml type id, or null if ggml has retired the id or added it after our table was written.
const DType* TypeOf(uint32_t id);
// Looks up one of ggml's quantised block types. Returns null for any other name.
const DType* TypeNamed(std::string_view name);
std::optional<uint32_t> IdOf(const DType& dtype);

// Sets general.file_type in `metadata` to say that the weights are of `dtype`, which must be F32, F16 or BF16.
void SetFileType(const DType& dtype, std::vector<MetadataEntry>& metadata);

// Converts `data` from a big-endian file. Returns null for a block type that has no defined big-endian layout.
SourcePtr FromBigEndianFile(SourcePtr data, const DType& dtype);

}  // namespace tensormount::ggml
