#pragma once

// NumPy's array types and layouts, shared by the .npy, pickle and Zarr readers.

#include "model/layout.h"

namespace tensormount {

// The types that NumPy has, by kind and width.
inline constexpr TypeCode<std::string_view> kNumPyTypes[] = {
    {"b1", &dtypes::kBoolean}, {"i1", &dtypes::kI8},    {"i2", &dtypes::kI16}, {"i4", &dtypes::kI32},
    {"i8", &dtypes::kI64},     {"u1", &dtypes::kU8},    {"u2", &dtypes::kU16}, {"u4", &dtypes::kU32},
    {"u8", &dtypes::kU64},     {"f2", &dtypes::kF16},   {"f4", &dtypes::kF32}, {"f8", &dtypes::kF64},
    {"c8", &dtypes::kC64},     {"c16", &dtypes::kC128},
};

namespace npy {

// `descr` is a byte order and a type code, such as "<f4". Returns null if it is not a tensor type.
const DType* TypeOf(std::string_view descr);
// Returns the size in bytes of one element of type `descr`, or nullopt for NumPy's structured and object types.
CheckedSize ItemSizeOf(std::string_view descr);
// The Skipped entry for an array whose type is not a tensor type.
Skipped Unservable(const std::string& name, std::string_view descr);

// Returns the elements in little-endian C order. Empty `strides` means that they are in C order already.
SourcePtr InCOrder(SourcePtr stored, const DType& dtype, bool is_big_endian, const Shape& shape, const Strides& strides,
                   Runtime& runtime);

}  // namespace npy
}  // namespace tensormount
