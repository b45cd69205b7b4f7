#include "model/floats.h"

#include <array>
#include <cmath>

#include "base/numbers.h"
#include "base/vectorised.h"
#include "model/floats_simd.h"

namespace tensormount {
namespace {

using ByteTable = std::array<float, 256>;

float Finite(unsigned bits, int exponent_bits, int mantissa_bits, int bias) {
  const unsigned mantissa = bits & ((1U << mantissa_bits) - 1);
  const auto exponent = static_cast<int>(bits >> mantissa_bits & ((1U << exponent_bits) - 1));
  const float magnitude = std::ldexp(static_cast<float>(mantissa + (exponent > 0 ? 1U << mantissa_bits : 0)),
                                     std::max(exponent, 1) - bias - mantissa_bits);
  return (bits >> (exponent_bits + mantissa_bits) & 1) != 0 ? -magnitude : magnitude;
}

template <auto kValueOf>
void WidenBytes(const uint8_t* in, size_t count, float* out) {
  static const ByteTable kTable = [] {
    ByteTable table;
    for (unsigned bits = 0; bits < table.size(); ++bits) table[bits] = kValueOf(bits);
    return table;
  }();
  for (size_t i = 0; i < count; ++i) out[i] = kTable[in[i]];
}

float E5M2(unsigned bits) { return HalfToFloat(bits << 8); }
// The FNUZ types have no infinity or negative zero. The bit pattern of negative zero means NaN.
float E4M3Fnuz(unsigned bits) { return bits == 0x80 ? NAN : Finite(bits, 4, 3, 8); }
float E5M2Fnuz(unsigned bits) { return bits == 0x80 ? NAN : Finite(bits, 5, 2, 16); }
float E8M0(unsigned bits) { return bits == 0xFF ? NAN : std::ldexp(1.0F, static_cast<int>(bits) - 127); }

// Rounds directly from the double, since going through a float would round twice.
template <int kMantissaBits>
uint16_t Narrow(double value) {
  constexpr int kBias = (1 << (14 - kMantissaBits)) - 1;
  constexpr uint64_t kInfinity = 0x7FFF >> kMantissaBits << kMantissaBits;
  const auto bits = std::bit_cast<uint64_t>(value);
  const auto sign = static_cast<uint16_t>(bits >> 48 & 0x8000);
  if (std::isnan(value)) return sign | kInfinity | 1 << (kMantissaBits - 1);
  const int exponent = static_cast<int>(bits >> 52 & 0x7FF) - 1023 + kBias;
  const int dropped = 52 - kMantissaBits + std::max(1 - exponent, 0);
  if (dropped > 53) return sign;
  const uint64_t digits = (bits & ((uint64_t{1} << 52) - 1)) | uint64_t{1} << 52;
  const uint64_t rounded = (digits + (uint64_t{1} << (dropped - 1)) - 1 + (digits >> dropped & 1)) >> dropped;
  // The implicit leading 1, and any carry from rounding, overflow into the exponent field on purpose.
  return sign | std::min(kInfinity, (static_cast<uint64_t>(std::max(exponent - 1, 0)) << kMantissaBits) + rounded);
}

// Converts `values` to a 16-bit float type. `simd_narrow` converts as many leading values as it can. The scalar loop
// handles the tail, and any group of values that may produce an infinity or a NaN.
template <int kMantissaBits>
bool NarrowAll(std::span<const float> values, uint8_t* out, const auto& simd_narrow) {
  constexpr uint16_t kInfinity = 0x7FFF >> kMantissaBits << kMantissaBits;
  bool has_overflowed = false;
  for (size_t i = 0; i < values.size();) {
    i += simd_narrow(values.subspan(i), out + 2 * i);
    for (const size_t end = std::min(i + simd::kStep, values.size()); i < end; ++i) {
      const uint16_t bits = Narrow<kMantissaBits>(values[i]);
      has_overflowed |= (bits & 0x7FFF) == kInfinity && !std::isinf(values[i]);
      StoreAt<uint16_t>(out + 2 * i, bits);
    }
  }
  return has_overflowed;
}

}  // namespace

TENSORMOUNT_VECTORISED void WidenF16(const uint8_t* __restrict in, size_t count, float* __restrict out) {
  for (size_t i = 0; i < count; ++i) out[i] = HalfToFloat(Load<uint16_t>(in + 2 * i));
}

TENSORMOUNT_VECTORISED void WidenBF16(const uint8_t* __restrict in, size_t count, float* __restrict out) {
  for (size_t i = 0; i < count; ++i) out[i] = std::bit_cast<float>(uint32_t{Load<uint16_t>(in + 2 * i)} << 16);
}

void WidenF8E4M3(const uint8_t* in, size_t count, float* out) {
  for (size_t i = simd::WidenF8E4M3(in, count, out); i < count; ++i) {
    out[i] = (in[i] & 0x7F) == 0x7F ? NAN : 256 * HalfToFloat((in[i] & 0x7F) << 7 | (in[i] & 0x80) << 8);
  }
}

void WidenF8E5M2(const uint8_t* in, size_t count, float* out) { WidenBytes<E5M2>(in, count, out); }
void WidenF8E4M3Fnuz(const uint8_t* in, size_t count, float* out) { WidenBytes<E4M3Fnuz>(in, count, out); }
void WidenF8E5M2Fnuz(const uint8_t* in, size_t count, float* out) { WidenBytes<E5M2Fnuz>(in, count, out); }
void WidenF8E8M0(const uint8_t* in, size_t count, float* out) { WidenBytes<E8M0>(in, count, out); }

TENSORMOUNT_VECTORISED void WidenF4(const uint8_t* __restrict in, size_t count, float* __restrict out) {
  const auto value_of = [](uint32_t code) {
    // FP4 (E2M1) has a sign bit, two exponent bits and one mantissa bit. Without the sign, code 0 means 0 and code 1
    // means 0.5. Codes 2 to 7 are normal floats.
    const uint32_t magnitude = code & 7;
    return std::bit_cast<float>((magnitude < 2 ? magnitude * (126U << 23) : (magnitude + 252) << 22) | (code & 8)
                                                                                                           << 28);
  };
  for (size_t i = 0; i < count; ++i) {
    out[2 * i] = value_of(in[i]);
    out[2 * i + 1] = value_of(in[i] >> 4);
  }
}

uint16_t ToHalf(double value) { return Narrow<10>(value); }
uint16_t ToBFloat16(double value) { return Narrow<7>(value); }

bool NarrowToHalf(std::span<const float> values, uint8_t* out) {
  return NarrowAll<10>(values, out, simd::NarrowToHalf);
}
bool NarrowToBFloat16(std::span<const float> values, uint8_t* out) {
  return NarrowAll<7>(values, out, simd::NarrowToBFloat16);
}

}  // namespace tensormount
