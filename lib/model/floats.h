#pragma once

// Conversions between float32 and the narrower formats. Widening is exact; narrowing rounds to nearest, ties to even.

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

namespace tensormount {

// A function that decodes `count` blocks of one element type to float32. For most types, a block is one element.
using Widen = void(const uint8_t* in, size_t count, float* out);

Widen WidenF16, WidenBF16, WidenF8E4M3, WidenF8E5M2, WidenF8E4M3Fnuz, WidenF8E5M2Fnuz, WidenF8E8M0, WidenF4;

// Converts FP16 to float32. It has no branches, so that loops which call it vectorise.
inline float HalfToFloat(uint16_t half) {
  constexpr uint32_t kRebias = (127 - 15) << 23;
  const uint32_t magnitude = (half & 0x7FFFU) << 13;
  // A subnormal is decoded as if it had the smallest normal exponent. Subtracting 2^-14 removes the implicit leading 1.
  const auto subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude + kRebias + (1U << 23)) - 0x1p-14F);
  const uint32_t normal = magnitude + (magnitude >= 0x7C00U << 13 ? 2 * kRebias : kRebias);
  const uint32_t is_subnormal = magnitude < 0x400U << 13 ? ~0U : 0;
  return std::bit_cast<float>((subnormal & is_subnormal) | (normal & ~is_subnormal) | (half & 0x8000U) << 16);
}

uint16_t ToHalf(double value);
uint16_t ToBFloat16(double value);

// These convert an array of values, and return whether any finite value overflowed to infinity.
bool NarrowToHalf(std::span<const float> values, uint8_t* out);
bool NarrowToBFloat16(std::span<const float> values, uint8_t* out);

}  // namespace tensormount
