#pragma once

// Tensor element types, and tables that map a format's type codes to them.

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/numbers.h"
#include "model/floats.h"

namespace tensormount {

// An element type. The standard types are defined below, and formats define their own quantised types. Types are
// compared by name.
struct DType {
  enum class Kind { kBool, kSigned, kUnsigned, kFloat, kComplex, kQuantised };

  std::string_view name;
  Kind kind;
  // Elements are stored in blocks of this many bytes. 0 means that only the format's reader knows the size.
  uint32_t block_bytes;
  uint32_t block_elements = 1;
  Widen* widen = nullptr;  // Decodes to float32. Null for native C++ types, and for types with no decoder.
  // Set if `widen` needs a library that may not be installed. Returns why the type cannot be decoded, or an empty
  // string if it can.
  std::string (*why_unavailable)(const DType&) = nullptr;

  bool operator==(const DType& other) const { return name == other.name; }

  // Returns nullopt if the size overflows, or if the elements do not fill a whole number of blocks.
  CheckedSize BytesFor(std::span<const uint64_t> shape) const;
  // The number of bytes to reverse at a time when converting between big-endian and little-endian.
  uint32_t word_bytes() const {
    return kind == Kind::kComplex ? block_bytes / 2 : block_elements == 1 ? block_bytes : 1;
  }
};

namespace dtypes {

using enum DType::Kind;

inline constexpr DType kBoolean{"BOOL", kBool, 1};
inline constexpr DType kI2{"I2", kSigned, 1, 4};
inline constexpr DType kI4{"I4", kSigned, 1, 2};
inline constexpr DType kI8{"I8", kSigned, 1};
inline constexpr DType kI16{"I16", kSigned, 2};
inline constexpr DType kI32{"I32", kSigned, 4};
inline constexpr DType kI64{"I64", kSigned, 8};
inline constexpr DType kU2{"U2", kUnsigned, 1, 4};
inline constexpr DType kU4{"U4", kUnsigned, 1, 2};
inline constexpr DType kU8{"U8", kUnsigned, 1};
inline constexpr DType kU16{"U16", kUnsigned, 2};
inline constexpr DType kU32{"U32", kUnsigned, 4};
inline constexpr DType kU64{"U64", kUnsigned, 8};
inline constexpr DType kF4{"F4", kFloat, 1, 2, WidenF4};
inline constexpr DType kF6E2M3{"F6_E2M3", kFloat, 3, 4};
inline constexpr DType kF6E3M2{"F6_E3M2", kFloat, 3, 4};
inline constexpr DType kF8E4M3{"F8_E4M3", kFloat, 1, 1, WidenF8E4M3};
inline constexpr DType kF8E5M2{"F8_E5M2", kFloat, 1, 1, WidenF8E5M2};
inline constexpr DType kF8E4M3Fnuz{"F8_E4M3FNUZ", kFloat, 1, 1, WidenF8E4M3Fnuz};
inline constexpr DType kF8E5M2Fnuz{"F8_E5M2FNUZ", kFloat, 1, 1, WidenF8E5M2Fnuz};
inline constexpr DType kF8E8M0{"F8_E8M0", kFloat, 1, 1, WidenF8E8M0};
inline constexpr DType kF16{"F16", kFloat, 2, 1, WidenF16};
inline constexpr DType kBF16{"BF16", kFloat, 2, 1, WidenBF16};
inline constexpr DType kF32{"F32", kFloat, 4};
inline constexpr DType kF64{"F64", kFloat, 8};
inline constexpr DType kC64{"C64", kComplex, 8};
inline constexpr DType kC128{"C128", kComplex, 16};

}  // namespace dtypes

// One row of a format's table of type codes or names.
template <typename Code>
struct TypeCode {
  Code code;
  const DType* dtype;
};

// Returns the type that `code` stands for in `table`, or null if the table lacks the code.
const DType* TypeOfCode(const auto& table, const auto& code) {
  const auto row = std::ranges::find_if(table, [&](const auto& one) { return one.code == code; });
  return row == std::end(table) ? nullptr : row->dtype;
}

template <typename Code, size_t kRows>
std::optional<Code> CodeOfType(const TypeCode<Code> (&table)[kRows], const DType* dtype) {
  const auto row = std::ranges::find(table, dtype, &TypeCode<Code>::dtype);
  if (row == std::end(table)) return std::nullopt;
  return row->code;
}

}  // namespace tensormount
