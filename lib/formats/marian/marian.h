#pragma once

// What Marian's reader and writer share.

#include "model/model.h"

namespace tensormount::marian {

using dtypes::kQuantised;

// Upstream Marian and Bergamot's fork use different type codes for the CPU-independent intgemm types.
inline constexpr DType kIntgemm8{"intgemm8", kQuantised, 1};
inline constexpr DType kIntgemm16{"intgemm16", kQuantised, 2};
inline constexpr DType kBergamotIntgemm8 = kIntgemm8;
inline constexpr DType kBergamotIntgemm16 = kIntgemm16;

inline constexpr DType kIntgemm8Ssse3{"intgemm8ssse3", kQuantised, 1};
inline constexpr DType kIntgemm8Avx2{"intgemm8avx2", kQuantised, 1};
inline constexpr DType kIntgemm8Avx512{"intgemm8avx512", kQuantised, 1};
inline constexpr DType kIntgemm8Vnni{"intgemm8avx512vnni", kQuantised, 1};
inline constexpr DType kIntgemm16Sse2{"intgemm16sse2", kQuantised, 2};
inline constexpr DType kIntgemm16Avx2{"intgemm16avx2", kQuantised, 2};
inline constexpr DType kIntgemm16Avx512{"intgemm16avx512", kQuantised, 2};

// FBGEMM's blocked layouts, which are served as opaque bytes.
inline constexpr DType kPacked8{"packed8", kQuantised, 0};
inline constexpr DType kPacked16{"packed16", kQuantised, 0};
inline constexpr DType kPacked8Avx2{"packed8avx2", kQuantised, 0};
inline constexpr DType kPacked8Avx512{"packed8avx512", kQuantised, 0};

// Marian's type codes are bit fields, but they are looked up whole here, because upstream Marian and Bergamot's fork
// give the same bits different meanings.
inline constexpr TypeCode<uint64_t> kTypes[] = {
    {0x101, &dtypes::kI8},        {0x102, &dtypes::kI16},        {0x104, &dtypes::kI32},
    {0x108, &dtypes::kI64},       {0x201, &dtypes::kU8},         {0x202, &dtypes::kU16},
    {0x204, &dtypes::kU32},       {0x208, &dtypes::kU64},        {0x402, &dtypes::kF16},
    {0x404, &dtypes::kF32},       {0x408, &dtypes::kF64},        {0x801, &kPacked8},
    {0x802, &kPacked16},          {0x1801, &kPacked8Avx2},       {0x2801, &kPacked8Avx512},
    {0x4101, &kBergamotIntgemm8}, {0x4102, &kBergamotIntgemm16}, {0x10001, &kIntgemm8},
    {0x10002, &kIntgemm16},       {0x18001, &kIntgemm8Ssse3},    {0x11001, &kIntgemm8Avx2},
    {0x12001, &kIntgemm8Avx512},  {0x13001, &kIntgemm8Vnni},     {0x14002, &kIntgemm16Sse2},
    {0x11002, &kIntgemm16Avx2},   {0x12002, &kIntgemm16Avx512},
};

inline constexpr uint64_t kVersion = 1;

// An entry whose name has this prefix holds text, such as the model's configuration, rather than weights.
inline constexpr std::string_view kSpecialPrefix = "special:";

// Adds `item` to `model`: as metadata if it is text named with kSpecialPrefix, and otherwise as a tensor.
void AddItem(Tensor item, Model& model);

// Infers how a tensor's elements are laid out, such as row-major or transposed, from the tensor's type and name.
// Marian's files do not record the layout.
inline ElementOrder OrderOf(const DType* dtype, std::string_view name) {
  if (dtype->kind != kQuantised) return ElementOrder::kRowMajor;
  const bool is_bergamot = dtype == &kBergamotIntgemm8 || dtype == &kBergamotIntgemm16;
  if (is_bergamot && name.find("Wemb") != std::string_view::npos) return ElementOrder::kRowMajor;
  return *dtype == kIntgemm8 || *dtype == kIntgemm16 ? ElementOrder::kTransposed : ElementOrder::kCpuSpecific;
}

}  // namespace tensormount::marian
