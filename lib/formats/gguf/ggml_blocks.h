#pragma once

// The block layouts of ggml's linearly quantised types, such as Q4_0 and Q6_K.
// The .tmpack compressor also uses this code. For example, it predicts a Q8_0 tensor from the same weights in BF16, and
// stores only the differences. The decompressor must repeat that prediction exactly, so the order of the float
// operations here is part of the .tmpack format.

#include "base/numbers.h"
#include "model/floats.h"

namespace tensormount::ggml {

template <size_t kCount>
using U8 = std::array<uint8_t, kCount>;

struct Half {
  U8<2> bytes;
  float value() const { return HalfToFloat(Load<uint16_t>(bytes.data())); }
};

// Unpacks `kBits`-bit values into one byte each. ggml packs them in groups (stripes) of `kStripe` bytes. The first
// `kStripe` values take the lowest bits of a stripe's bytes, the next `kStripe` values take the next bits, and so on.
// When those bytes are full, the next stripe starts.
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

// The inverse of Unstripe. Takes `kBits` bits from each value, starting at bit `kFrom`, and packs them into bytes.
template <int kBits, size_t kStripe, int kFrom = 0, size_t kCount>
U8<kCount * kBits / 8> Stripe(const U8<kCount>& values) {
  U8<kCount * kBits / 8> bytes;
  // Process eight bytes at a time in a uint64_t. The masks keep each byte's bits apart from its neighbours'.
  constexpr uint64_t kEachByte = 0x0101010101010101;
  if constexpr (kStripe == 1) {
    static_assert(kBits == 1);
    constexpr uint64_t kGathersLowBits = 0x0102040810204080;
    for (size_t i = 0; i < bytes.size(); ++i)
      bytes[i] = (Load<uint64_t>(&values[8 * i]) >> kFrom & kEachByte) * kGathersLowBits >> 56;
  } else {
    for (size_t stripe = 0; stripe < bytes.size(); stripe += kStripe) {
      for (size_t i = 0; i < kStripe; i += 8) {
        uint64_t packed = 0;
#pragma GCC unroll 8
        for (int field = 0; field < 8 / kBits; ++field) {
          const auto eight = Load<uint64_t>(&values[stripe * 8 / kBits + field * kStripe + i]);
          packed |= (eight >> kFrom & kEachByte * ((1 << kBits) - 1)) << field * kBits;
        }
        StoreAt<uint64_t>(&bytes[stripe + i], packed);
      }
    }
  }
  return bytes;
}

template <size_t kCount>
U8<kCount> WithHighBits(U8<kCount> low, const U8<kCount>& high, int shift) {
  for (size_t i = 0; i < kCount; ++i) low[i] |= high[i] << shift;
  return low;
}

inline float Times(float factor, int integer) { return factor * static_cast<float>(integer); }

// Describes how a block type is dequantised. A weight is step * (code - zero), where `code` is its stored integer.
// Types with `has_base` then add an offset. Each group of `group_size` weights has its own step and offset.
struct Grid {
  size_t values;
  size_t group_size;
  int code_bits;
  int zero;
  bool has_base = false;

  constexpr size_t groups() const { return values / group_size; }
};

// Each block struct below has the same members. codes() and set_codes() get and set the quantised integers. GetScales()
// writes each group's scale to `steps` and, if the type has offsets, each group's offset to `bases`.

struct Q4Zero {
  static constexpr Grid kGrid{32, 32, 4, 8};
  Half scale;
  U8<16> nibbles;

  U8<32> codes() const { return Unstripe<4, 16>(nibbles); }
  void set_codes(const U8<32>& codes) { nibbles = Stripe<4, 16>(codes); }
  void GetScales(float* steps, float* /*bases*/) const { *steps = scale.value(); }
};

struct Q4One {
  static constexpr Grid kGrid{32, 32, 4, 0, true};
  Half scale, offset;
  U8<16> nibbles;

  U8<32> codes() const { return Unstripe<4, 16>(nibbles); }
  void set_codes(const U8<32>& codes) { nibbles = Stripe<4, 16>(codes); }
  void GetScales(float* steps, float* bases) const {
    *steps = scale.value();
    *bases = offset.value();
  }
};

struct FiveBits {
  U8<4> high;
  U8<16> nibbles;

  static FiveBits Of(const U8<32>& codes) { return {Stripe<1, 1, 4>(codes), Stripe<4, 16>(codes)}; }
  U8<32> codes() const { return WithHighBits(Unstripe<4, 16>(nibbles), Unstripe<1, 1>(high), 4); }
};

struct Q5Zero {
  static constexpr Grid kGrid{32, 32, 5, 16};
  Half scale;
  FiveBits bits;

  U8<32> codes() const { return bits.codes(); }
  void set_codes(const U8<32>& codes) { bits = FiveBits::Of(codes); }
  void GetScales(float* steps, float* /*bases*/) const { *steps = scale.value(); }
};

struct Q5One {
  static constexpr Grid kGrid{32, 32, 5, 0, true};
  Half scale, offset;
  FiveBits bits;

  U8<32> codes() const { return bits.codes(); }
  void set_codes(const U8<32>& codes) { bits = FiveBits::Of(codes); }
  void GetScales(float* steps, float* bases) const {
    *steps = scale.value();
    *bases = offset.value();
  }
};

struct Q8Zero {
  static constexpr Grid kGrid{32, 32, 8, 128};
  Half scale;
  U8<32> signed_codes;

  static U8<32> WithSignsFlipped(const U8<32>& bytes) {
    U8<32> flipped;
    for (size_t i = 0; i < 32; i += 8) StoreAt<uint64_t>(&flipped[i], Load<uint64_t>(&bytes[i]) ^ 0x8080808080808080);
    return flipped;
  }
  U8<32> codes() const { return WithSignsFlipped(signed_codes); }
  void set_codes(const U8<32>& codes) { signed_codes = WithSignsFlipped(codes); }
  void GetScales(float* steps, float* /*bases*/) const { *steps = scale.value(); }
};

// In the K-quant types, each group of weights has a small integer scale, which is multiplied by the block's float
// `scale`. Some of the types also have an integer minimum for each group, which is multiplied by the float `minimum`.
struct Q2K {
  static constexpr Grid kGrid{256, 16, 2, 0, true};
  U8<16> groups;
  U8<64> bits;
  Half scale, minimum;

  U8<256> codes() const { return Unstripe<2, 32>(bits); }
  void set_codes(const U8<256>& codes) { bits = Stripe<2, 32>(codes); }
  void GetScales(float* __restrict steps, float* __restrict bases) const {
    const float scale_unit = scale.value();
    const float minimum_unit = minimum.value();
    for (size_t g = 0; g < 16; ++g) {
      steps[g] = Times(scale_unit, groups[g] & 15);
      bases[g] = -Times(minimum_unit, groups[g] >> 4);
    }
  }
};

struct Q3K {
  static constexpr Grid kGrid{256, 16, 3, 4};
  U8<32> high;
  U8<64> low;
  U8<8> groups_low;
  U8<4> groups_high;
  Half scale;

  U8<256> codes() const { return WithHighBits(Unstripe<2, 32>(low), Unstripe<1, 32>(high), 2); }
  void set_codes(const U8<256>& codes) {
    low = Stripe<2, 32>(codes);
    high = Stripe<1, 32, 2>(codes);
  }
  void GetScales(float* __restrict steps, float* /*bases*/) const {
    const U8<16> groups = WithHighBits(Unstripe<4, 8>(groups_low), Unstripe<2, 4>(groups_high), 4);
    const float unit = scale.value();
    for (size_t g = 0; g < 16; ++g) steps[g] = Times(unit, groups[g] - 32);
  }
};

// The 6-bit scales and minimums of a block's eight groups. Groups 0 to 3 use the low 6 bits of the bytes in `scales`
// and `minimums`. Groups 4 to 7 take their low 4 bits from `shared`, and their top 2 bits from the top of `scales` and
// `minimums`.
struct EightGroups {
  Half scale, minimum;
  U8<4> scales, minimums, shared;

  void GetScales(float* __restrict steps, float* __restrict bases) const {
    const float scale_unit = scale.value();
    const float minimum_unit = minimum.value();
    for (size_t g = 0; g < 4; ++g) {
      steps[g] = Times(scale_unit, scales[g] & 63);
      steps[g + 4] = Times(scale_unit, (shared[g] & 15) | scales[g] >> 6 << 4);
      bases[g] = -Times(minimum_unit, minimums[g] & 63);
      bases[g + 4] = -Times(minimum_unit, shared[g] >> 4 | minimums[g] >> 6 << 4);
    }
  }
};

struct Q4K {
  static constexpr Grid kGrid{256, 32, 4, 0, true};
  EightGroups groups;
  U8<128> nibbles;

  U8<256> codes() const { return Unstripe<4, 32>(nibbles); }
  void set_codes(const U8<256>& codes) { nibbles = Stripe<4, 32>(codes); }
  void GetScales(float* steps, float* bases) const { groups.GetScales(steps, bases); }
};

struct Q5K {
  static constexpr Grid kGrid{256, 32, 5, 0, true};
  EightGroups groups;
  U8<32> high;
  U8<128> nibbles;

  U8<256> codes() const { return WithHighBits(Unstripe<4, 32>(nibbles), Unstripe<1, 32>(high), 4); }
  void set_codes(const U8<256>& codes) {
    nibbles = Stripe<4, 32>(codes);
    high = Stripe<1, 32, 4>(codes);
  }
  void GetScales(float* steps, float* bases) const { groups.GetScales(steps, bases); }
};

struct Q6K {
  static constexpr Grid kGrid{256, 16, 6, 32};
  U8<128> nibbles;
  U8<64> high;
  std::array<int8_t, 16> groups;
  Half scale;

  U8<256> codes() const { return WithHighBits(Unstripe<4, 64>(nibbles), Unstripe<2, 32>(high), 4); }
  void set_codes(const U8<256>& codes) {
    nibbles = Stripe<4, 64>(codes);
    high = Stripe<2, 32, 4>(codes);
  }
  void GetScales(float* __restrict steps, float* /*bases*/) const {
    const float unit = scale.value();
    for (size_t g = 0; g < 16; ++g) steps[g] = Times(unit, groups[g]);
  }
};

}  // namespace tensormount::ggml
