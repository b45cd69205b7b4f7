// ggml's block types as values. Each struct is a block's layout. The order of the float operations is part of the
// result.
#include "formats/gguf/ggml_values.h"

#include <cmath>

#include "base/numbers.h"
#include "base/vectorised.h"

namespace tensormount::ggml {
namespace {

template <size_t kCount>
using U8 = std::array<uint8_t, kCount>;

struct Half {
  U8<2> bytes;
  float value() const { return HalfToFloat(Load<uint16_t>(bytes.data())); }
};

// Small fields are packed in stripes: `kStripe` neighbouring values share one bit position in as many bytes, the next
// `kStripe` take the next position, and when those bytes are full a new stripe starts.
template <int kBits, size_t kStripe, size_t kBytes>
U8<kBytes * 8 / kBits> Unstripe(const U8<kBytes>& bytes) {
  U8<kBytes * 8 / kBits> values;
  uint8_t* out = values.data();
  for (size_t stripe = 0; stripe < kBytes; stripe += kStripe) {
#pragma GCC unroll 8
    for (int shift = 0; shift < 8; shift += kBits, out += kStripe) {
      for (size_t i = 0; i < kStripe; ++i) out[i] = bytes[stripe + i] >> shift & ((1 << kBits) - 1);
    }
  }
  return values;
}

// out[i] = value_of(i) for one group of a block.
template <size_t kSize>
void Fill(size_t group, float* __restrict out, const auto& value_of) {
  for (size_t i = group * kSize; i < (group + 1) * kSize; ++i) out[i] = value_of(i);
}

template <size_t kCount>
U8<kCount> WithHighBits(U8<kCount> low, const U8<kCount>& high, int shift) {
  for (size_t i = 0; i < kCount; ++i) low[i] |= high[i] << shift;
  return low;
}

// A value is scale * (level - kZero).
template <int kZero, size_t kCount>
void Centred(float scale, const U8<kCount>& levels, float* out) {
  Fill<kCount>(0, out, [&](size_t i) { return scale * static_cast<float>(levels[i] - kZero); });
}

void Offset(float scale, float offset, const U8<32>& levels, float* out) {
  Fill<32>(0, out, [&](size_t i) { return scale * static_cast<float>(levels[i]) + offset; });
}

struct Q4Zero {
  Half scale;
  U8<16> nibbles;
  void Decode(float* out) const { Centred<8>(scale.value(), Unstripe<4, 16>(nibbles), out); }
};

struct Q4One {
  Half scale, offset;
  U8<16> nibbles;
  void Decode(float* out) const { Offset(scale.value(), offset.value(), Unstripe<4, 16>(nibbles), out); }
};

struct FiveBits {
  U8<4> high;
  U8<16> nibbles;
  U8<32> levels() const { return WithHighBits(Unstripe<4, 16>(nibbles), Unstripe<1, 1>(high), 4); }
};

struct Q5Zero {
  Half scale;
  FiveBits bits;
  void Decode(float* out) const { Centred<16>(scale.value(), bits.levels(), out); }
};

struct Q5One {
  Half scale, offset;
  FiveBits bits;
  void Decode(float* out) const { Offset(scale.value(), offset.value(), bits.levels(), out); }
};

struct Q8Zero {
  Half scale;
  std::array<int8_t, 32> levels;
  void Decode(float* out) const {
    Fill<32>(0, out, [&, factor = scale.value()](size_t i) { return factor * static_cast<float>(levels[i]); });
  }
};

// In the K types each group has a small integer scale, and some a minimum, which the block's own floats multiply.
template <size_t kSize>
void GroupWithMinimum(size_t group, float scale, float minimum, const U8<256>& levels, float* out) {
  Fill<kSize>(group, out, [&](size_t i) { return scale * static_cast<float>(levels[i]) - minimum; });
}

template <int kZero>
void CentredGroup(size_t group, float scale, const U8<256>& levels, float* out) {
  Fill<16>(group, out, [&](size_t i) { return scale * static_cast<float>(levels[i] - kZero); });
}

float Times(float factor, int integer) { return factor * static_cast<float>(integer); }

struct Q2K {
  U8<16> groups;
  U8<64> bits;
  Half scale, minimum;
  void Decode(float* out) const {
    const U8<256> levels = Unstripe<2, 32>(bits);
    for (size_t g = 0; g < 16; ++g) {
      GroupWithMinimum<16>(g, Times(scale.value(), groups[g] & 15), Times(minimum.value(), groups[g] >> 4), levels,
                           out);
    }
  }
};

struct Q3K {
  U8<32> high;
  U8<64> low;
  U8<8> groups_low;
  U8<4> groups_high;
  Half scale;
  void Decode(float* out) const {
    const U8<256> levels = WithHighBits(Unstripe<2, 32>(low), Unstripe<1, 32>(high), 2);
    const U8<16> groups = WithHighBits(Unstripe<4, 8>(groups_low), Unstripe<2, 4>(groups_high), 4);
    for (size_t g = 0; g < 16; ++g) CentredGroup<4>(g, Times(scale.value(), groups[g] - 32), levels, out);
  }
};

// Eight 6-bit scales and minimums. The first four of each have a byte; the rest borrow those bytes' top bits.
struct EightGroups {
  Half scale, minimum;
  U8<4> scales, minimums, shared;
  void Decode(const U8<256>& levels, float* out) const {
    const float scale_unit = scale.value();
    const float minimum_unit = minimum.value();
    for (size_t g = 0; g < 4; ++g) {
      GroupWithMinimum<32>(g, Times(scale_unit, scales[g] & 63), Times(minimum_unit, minimums[g] & 63), levels, out);
      GroupWithMinimum<32>(g + 4, Times(scale_unit, (shared[g] & 15) | scales[g] >> 6 << 4),
                           Times(minimum_unit, shared[g] >> 4 | minimums[g] >> 6 << 4), levels, out);
    }
  }
};

struct Q4K {
  EightGroups groups;
  U8<128> nibbles;
  void Decode(float* out) const { groups.Decode(Unstripe<4, 32>(nibbles), out); }
};

struct Q5K {
  EightGroups groups;
  U8<32> high;
  U8<128> nibbles;
  void Decode(float* out) const {
    groups.Decode(WithHighBits(Unstripe<4, 32>(nibbles), Unstripe<1, 32>(high), 4), out);
  }
};

struct Q6K {
  U8<128> nibbles;
  U8<64> high;
  std::array<int8_t, 16> groups;
  Half scale;
  void Decode(float* out) const {
    const U8<256> levels = WithHighBits(Unstripe<4, 64>(nibbles), Unstripe<2, 32>(high), 4);
    for (size_t g = 0; g < 16; ++g) CentredGroup<32>(g, Times(scale.value(), groups[g]), levels, out);
  }
};

using Codebook = std::array<float, 16>;
constexpr Codebook kNonLinear = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
constexpr Codebook kDoubledE2M1 = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

void LookUp(const Codebook& codebook, float scale, const U8<16>& nibbles, float* out) {
  Fill<32>(0, out, [&, codes = Unstripe<4, 16>(nibbles)](size_t i) { return scale * codebook[codes[i]]; });
}

struct Iq4Nl {
  Half scale;
  U8<16> nibbles;
  void Decode(float* out) const { LookUp(kNonLinear, scale.value(), nibbles, out); }
};

struct Iq4Xs {
  Half scale;
  U8<2> groups_high;
  U8<4> groups_low;
  std::array<U8<16>, 8> nibbles;
  void Decode(float* out) const {
    const U8<8> groups = WithHighBits(Unstripe<4, 1>(groups_low), Unstripe<2, 1>(groups_high), 4);
    for (size_t g = 0; g < 8; ++g) LookUp(kNonLinear, Times(scale.value(), groups[g] - 32), nibbles[g], out + 32 * g);
  }
};

struct Mxfp4 {
  uint8_t exponent;
  U8<16> nibbles;
  void Decode(float* out) const { LookUp(kDoubledE2M1, std::ldexp(1.0F, exponent - 128), nibbles, out); }
};

// Each scale is an E4M3 with no sign, whose NaN counts as zero.
struct Nvfp4 {
  U8<4> scales;
  std::array<U8<8>, 4> nibbles;
  void Decode(float* out) const {
    for (size_t g = 0; g < 4; ++g) {
      const float scale = scales[g] == 0x7F ? 0 : 128 * HalfToFloat((scales[g] & 0x7F) << 7);
      Fill<16>(0, out + 16 * g,
               [&, codes = Unstripe<4, 8>(nibbles[g])](size_t i) { return scale * kDoubledE2M1[codes[i]]; });
    }
  }
};

// A byte is a fraction in base 3: tripling it carries the next digit out of the top.
struct Tq1 {
  U8<52> bytes;
  Half scale;
  void Decode(float* out) const {
    U8<256> levels;
    U8<52> rest = bytes;
    size_t next = 0;
    for (const auto& [first, end, digits] : {std::array{0, 32, 5}, {32, 48, 5}, {48, 52, 4}}) {
      for (int digit = 0; digit < digits; ++digit) {
        for (int i = first; i < end; rest[i++] *= 3) levels[next++] = rest[i] * 3 >> 8;
      }
    }
    Centred<1>(scale.value(), levels, out);
  }
};

struct Tq2 {
  U8<64> bits;
  Half scale;
  void Decode(float* out) const { Centred<1>(scale.value(), Unstripe<2, 32>(bits), out); }
};

template <typename Block, size_t kValues>
void DecodeAll(const uint8_t* in, size_t count, float* out) {
  static_assert(alignof(Block) == 1);
  for (size_t i = 0; i < count; ++i) reinterpret_cast<const Block*>(in)[i].Decode(out + i * kValues);
}

}  // namespace

// clang-format off
TENSORMOUNT_VECTORISED void WidenQ4Zero(const uint8_t* in, size_t count, float* out) { DecodeAll<Q4Zero, 32>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenQ4One(const uint8_t* in, size_t count, float* out) { DecodeAll<Q4One, 32>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenQ5Zero(const uint8_t* in, size_t count, float* out) { DecodeAll<Q5Zero, 32>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenQ5One(const uint8_t* in, size_t count, float* out) { DecodeAll<Q5One, 32>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenQ8Zero(const uint8_t* in, size_t count, float* out) { DecodeAll<Q8Zero, 32>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenQ2K(const uint8_t* in, size_t count, float* out) { DecodeAll<Q2K, 256>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenQ3K(const uint8_t* in, size_t count, float* out) { DecodeAll<Q3K, 256>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenQ4K(const uint8_t* in, size_t count, float* out) { DecodeAll<Q4K, 256>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenQ5K(const uint8_t* in, size_t count, float* out) { DecodeAll<Q5K, 256>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenQ6K(const uint8_t* in, size_t count, float* out) { DecodeAll<Q6K, 256>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenIq4Nl(const uint8_t* in, size_t count, float* out) { DecodeAll<Iq4Nl, 32>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenIq4Xs(const uint8_t* in, size_t count, float* out) { DecodeAll<Iq4Xs, 256>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenTq1(const uint8_t* in, size_t count, float* out) { DecodeAll<Tq1, 256>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenTq2(const uint8_t* in, size_t count, float* out) { DecodeAll<Tq2, 256>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenMxfp4(const uint8_t* in, size_t count, float* out) { DecodeAll<Mxfp4, 32>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenNvfp4(const uint8_t* in, size_t count, float* out) { DecodeAll<Nvfp4, 64>(in, count, out); }
// clang-format on

}  // namespace tensormount::ggml
