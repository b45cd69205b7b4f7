// Decodes ggml's quantised block types to floats. Each struct mirrors the stored layout of one block type. Do not
// reorder the float operations, since that would change the rounding.
#include "formats/gguf/ggml_values.h"

#include <cmath>

#include "base/vectorised.h"
#include "formats/gguf/ggml_blocks.h"

namespace tensormount::ggml {
namespace {

// Sets out[i] = value_of(i) for each i in group number `group`, where a group has `kSize` elements.
template <size_t kSize>
void Fill(size_t group, float* __restrict out, const auto& value_of) {
  for (size_t i = group * kSize; i < (group + 1) * kSize; ++i) out[i] = value_of(i);
}

// Sets out[i] = scale * (levels[i] - kZero).
template <int kZero, size_t kCount>
void Centred(float scale, const U8<kCount>& levels, float* out) {
  Fill<kCount>(0, out, [&](size_t i) { return scale * static_cast<float>(levels[i] - kZero); });
}

// Wraps a block type from ggml_blocks.h to give it the Decode method that DecodeAll needs.
template <typename Block>
struct OnGrid {
  Block block;
  void Decode(float* out) const {
    constexpr Grid kGrid = Block::kGrid;
    const U8<kGrid.values> codes = block.codes();
    std::array<float, kGrid.groups()> steps, bases;
    block.GetScales(steps.data(), bases.data());
    for (size_t g = 0; g < kGrid.groups(); ++g) {
      Fill<kGrid.group_size>(g, out, [&](size_t i) {
        const float scaled = Times(steps[g], codes[i] - kGrid.zero);
        return kGrid.has_base ? scaled + bases[g] : scaled;
      });
    }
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

// Each scale is an unsigned FP8 (E4M3) number. A scale of NaN is treated as zero.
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

// TQ1_0 packs up to five ternary digits into each byte, as a base-3 fraction of 256. Multiplying the byte by 3 moves
// the next digit into bits 8 and 9, and leaves the remaining digits in the low 8 bits.
struct Tq1 {
  U8<52> bytes;
  Half scale;
  void Decode(float* out) const {
    U8<256> levels;
    U8<52> rest = bytes;
    size_t next = 0;
    for (const auto& [first, end, digits] : {std::array{0, 32, 5}, {32, 48, 5}, {48, 52, 4}}) {
      for (int digit = 0; digit < digits; ++digit) {
        for (int i = first; i < end; ++i) {
          levels[next++] = rest[i] * 3 >> 8;
          rest[i] *= 3;
        }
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
TENSORMOUNT_VECTORISED void WidenQ4Zero(const uint8_t* in, size_t count, float* out) { DecodeAll<OnGrid<Q4Zero>, 32>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenQ4One(const uint8_t* in, size_t count, float* out) { DecodeAll<OnGrid<Q4One>, 32>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenQ5Zero(const uint8_t* in, size_t count, float* out) { DecodeAll<OnGrid<Q5Zero>, 32>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenQ5One(const uint8_t* in, size_t count, float* out) { DecodeAll<OnGrid<Q5One>, 32>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenQ8Zero(const uint8_t* in, size_t count, float* out) { DecodeAll<OnGrid<Q8Zero>, 32>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenQ2K(const uint8_t* in, size_t count, float* out) { DecodeAll<OnGrid<Q2K>, 256>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenQ3K(const uint8_t* in, size_t count, float* out) { DecodeAll<OnGrid<Q3K>, 256>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenQ4K(const uint8_t* in, size_t count, float* out) { DecodeAll<OnGrid<Q4K>, 256>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenQ5K(const uint8_t* in, size_t count, float* out) { DecodeAll<OnGrid<Q5K>, 256>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenQ6K(const uint8_t* in, size_t count, float* out) { DecodeAll<OnGrid<Q6K>, 256>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenIq4Nl(const uint8_t* in, size_t count, float* out) { DecodeAll<Iq4Nl, 32>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenIq4Xs(const uint8_t* in, size_t count, float* out) { DecodeAll<Iq4Xs, 256>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenTq1(const uint8_t* in, size_t count, float* out) { DecodeAll<Tq1, 256>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenTq2(const uint8_t* in, size_t count, float* out) { DecodeAll<Tq2, 256>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenMxfp4(const uint8_t* in, size_t count, float* out) { DecodeAll<Mxfp4, 32>(in, count, out); }
TENSORMOUNT_VECTORISED void WidenNvfp4(const uint8_t* in, size_t count, float* out) { DecodeAll<Nvfp4, 64>(in, count, out); }
// clang-format on

}  // namespace tensormount::ggml
