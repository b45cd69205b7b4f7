#pragma once

#include "model/dtype.h"

namespace tensormount {

// The types that NumPy has, by kind and width.
inline constexpr TypeCode<std::string_view> kNumPyTypes[] = {
    {"b1", &dtypes::kBoolean}, {"i1", &dtypes::kI8},    {"i2", &dtypes::kI16}, {"i4", &dtypes::kI32},
    {"i8", &dtypes::kI64},     {"u1", &dtypes::kU8},    {"u2", &dtypes::kU16}, {"u4", &dtypes::kU32},
    {"u8", &dtypes::kU64},     {"f2", &dtypes::kF16},   {"f4", &dtypes::kF32}, {"f8", &dtypes::kF64},
    {"c8", &dtypes::kC64},     {"c16", &dtypes::kC128},
};

}  // namespace tensormount
