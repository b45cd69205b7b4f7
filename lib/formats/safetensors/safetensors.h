#pragma once

// Reads and writes safetensors files.

#include <span>

#include "model/model.h"

namespace tensormount {

inline constexpr TypeCode<std::string_view> kSafetensorsTypes[] = {
    {"F32", &dtypes::kF32},
    {"BF16", &dtypes::kBF16},
    {"F16", &dtypes::kF16},
    {"F64", &dtypes::kF64},
    {"BOOL", &dtypes::kBoolean},
    {"I8", &dtypes::kI8},
    {"I16", &dtypes::kI16},
    {"I32", &dtypes::kI32},
    {"I64", &dtypes::kI64},
    {"U8", &dtypes::kU8},
    {"U16", &dtypes::kU16},
    {"U32", &dtypes::kU32},
    {"U64", &dtypes::kU64},
    {"C64", &dtypes::kC64},
    {"F8_E4M3", &dtypes::kF8E4M3},
    {"F8_E5M2", &dtypes::kF8E5M2},
    {"F8_E4M3FNUZ", &dtypes::kF8E4M3Fnuz},
    {"F8_E5M2FNUZ", &dtypes::kF8E5M2Fnuz},
    {"F8_E8M0", &dtypes::kF8E8M0},
    {"F6_E2M3", &dtypes::kF6E2M3},
    {"F6_E3M2", &dtypes::kF6E3M2},
    {"F4", &dtypes::kF4},
};

// Reads the header and tensors, ignoring any bytes after the last tensor.
Model ReadSafetensorsTensors(const SourcePtr& file);

// Returns a whole safetensors file that is generated as it is read. Tensor names must be unique, and kSafetensorsWriter
// must accept every tensor. The header has a __metadata__ table if there is metadata or `keeps_empty_table` is set.
SourcePtr SafetensorsFile(std::span<const Tensor> tensors, std::span<const MetadataEntry> metadata,
                          bool keeps_empty_table = false);

}  // namespace tensormount
