#pragma once

// Rounds the bits of an F32 to narrower float formats. The results are part of the pack format, so they must be the
// same on every machine.

#include <algorithm>
#include <bit>
#include <cstdint>

namespace tensormount::pack {

inline constexpr uint32_t kSignBit = 0x80000000;
inline constexpr uint32_t kInfinityBits = 0x7F800000;

// Returns the bits of `value`, or 0 for a NaN. CPUs produce different NaN bit patterns, and decoding must give the same
// bytes on every machine.
inline uint32_t BitsOrZeroForNan(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits & ~kSignBit) > kInfinityBits ? 0 : bits;
}

// Drops the low `kDropped` bits, rounding to nearest with ties to even. `bits` must not be a NaN.
template <int kDropped>
uint32_t WithoutLowBits(uint32_t bits) {
  return (bits + (1U << (kDropped - 1)) - 1 + (bits >> kDropped & 1)) >> kDropped;
}

// Converts an F32 magnitude to a float format with `kMantissa` mantissa bits and exponent bias `kBias`. The value must
// not overflow that format.
template <int kMantissa, int kBias>
uint32_t NarrowMagnitude(uint32_t magnitude) {
  constexpr uint32_t kSmallestNormal = uint32_t{127 + 1 - kBias} << 23;
  // Adding this float to a tiny value makes the FPU round the value to a subnormal of the target format. That works
  // because this float's ULP equals the target format's smallest subnormal.
  constexpr uint32_t kRounder = kSmallestNormal + (uint32_t{23 - kMantissa} << 23);
  const uint32_t subnormal =
      std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + std::bit_cast<float>(kRounder)) - kRounder;
  const uint32_t normal = WithoutLowBits<23 - kMantissa>(magnitude) - (uint32_t{127 - kBias} << kMantissa);
  const uint32_t is_subnormal = magnitude < kSmallestNormal ? ~0U : 0;
  return (subnormal & is_subnormal) | (normal & ~is_subnormal);
}

// Converts F32 bits to a narrower float format, clamping the magnitude to `kLargest`.
template <typename T, int kMantissa, int kBias, int kLargest>
T NarrowBits(uint32_t bits) {
  const uint32_t magnitude = std::min(bits & ~kSignBit, std::bit_cast<uint32_t>(float{kLargest}));
  return NarrowMagnitude<kMantissa, kBias>(magnitude) | (bits & kSignBit) >> (32 - 8 * sizeof(T));
}

inline uint32_t AsF32(uint32_t bits) { return bits; }
inline uint16_t AsBF16(uint32_t bits) { return WithoutLowBits<16>(bits); }
// AsF16 clamps to 65536, which is just too large for an F16 and so is encoded as infinity.
inline uint16_t AsF16(uint32_t bits) { return NarrowBits<uint16_t, 10, 15, 65536>(bits); }
inline uint8_t AsE4M3(uint32_t bits) { return NarrowBits<uint8_t, 3, 7, 448>(bits); }
inline uint8_t AsE5M2(uint32_t bits) { return NarrowBits<uint8_t, 2, 15, 57344>(bits); }

}  // namespace tensormount::pack
