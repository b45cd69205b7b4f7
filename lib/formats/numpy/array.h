#pragma once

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

// A `descr` is a byte order and a code, such as "<f4". Null if it is no tensor's type.
const DType* TypeOf(std::string_view descr);
// None for records and objects.
CheckedSize ItemSizeOf(std::string_view descr);
// For an array whose type is no tensor's.
Skipped Unservable(const std::string& name, std::string_view descr);

// The elements as they are served. Without strides they are in C order already.
SourcePtr InCOrder(SourcePtr stored, const DType& dtype, bool is_big_endian, const Shape& shape, const Strides& strides,
                   Runtime& runtime);

}  // namespace npy
}  // namespace tensormount
