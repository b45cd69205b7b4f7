#pragma once

#include <cstdint>

#include "model/model.h"

namespace tensormount::ggml {

// Null for an id that is retired or newer than this table.
const DType* TypeOf(uint32_t id);
// Null unless it is one of ggml's own.
const DType* TypeNamed(std::string_view name);
std::optional<uint32_t> IdOf(const DType& dtype);

// Makes a GGUF's metadata say that its weights are now F32, F16 or BF16.
void SetFileType(const DType& dtype, std::vector<MetadataEntry>& metadata);

// `data` from a big-endian file, or null for a type whose multi-byte fields nobody has defined there.
SourcePtr FromBigEndianFile(SourcePtr data, const DType& dtype);

}  // namespace tensormount::ggml
