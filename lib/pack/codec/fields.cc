#include "pack/codec/fields.h"

#include <cstring>

#include "base/vectorised.h"
#include "pack/codec/select.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace tensormount::pack {
namespace {

// One packed byte unpacks to 2, 4 or 8 bytes, one for each field. `Wide` is the integer type of that unpacked size.
template <typename Wide>
constexpr int kFieldBits = 8 / sizeof(Wide);

// Returns a mask with the low `bits` bits set in every group of `period` bits.
template <typename Wide>
constexpr Wide LowBitsOfEach(int bits, int period) {
  Wide mask = 0;
  for (size_t at = 0; at < 8 * sizeof(Wide); at += period) mask |= ((uint64_t{1} << bits) - 1) << at;
  return mask;
}

// Moves each field of a packed byte to a byte of its own. Each recursive step halves the groups of fields. For example,
// a byte of four fields becomes two pairs in bytes 0 and 2, and then single fields in bytes 0 to 3.
template <typename Wide, int kFields = sizeof(Wide) / 2>
Wide SpreadFields(Wide fields) {
  constexpr Wide kMask = LowBitsOfEach<Wide>(kFields * kFieldBits<Wide>, kFields * 8);
  fields = (fields | fields << kFields * (8 - kFieldBits<Wide>)) & kMask;
  if constexpr (kFields > 1) return SpreadFields<Wide, kFields / 2>(fields);
  return fields;
}

template <typename Wide, int kFields = 1>
Wide GatherFields(Wide fields) {
  constexpr Wide kMask = LowBitsOfEach<Wide>(kFields * kFieldBits<Wide>, kFields * 8);
  fields &= kMask;
  fields |= fields >> kFields * (8 - kFieldBits<Wide>);
  if constexpr (2 * kFields < sizeof(Wide)) return GatherFields<Wide, 2 * kFields>(fields);
  return fields;
}

void UnpackFieldsPortably(ByteSpan packed, size_t bits, uint8_t* __restrict bytes) {
  ForWidth(8 / bits, [from = packed.data(), size = packed.size(), bytes]<typename Wide>() {
    if constexpr (sizeof(Wide) > 1) {
      TENSORMOUNT_INDEPENDENT
      for (size_t i = 0; i < size; ++i) StoreAt<Wide>(bytes + i * sizeof(Wide), SpreadFields<Wide>(from[i]));
    }
  });
}

#ifdef __x86_64__
// Unpacks as much of `packed` as AVX2 can, and returns the number of packed bytes consumed. Each output byte first gets
// a copy of the packed byte that holds its field, with the other fields masked off. A table lookup then shifts the
// field down to bit 0.
template <size_t kBits>
__attribute__((target("avx2"))) size_t UnpackAvx2(ByteSpan packed, uint8_t* bytes) {
  using Vector = std::array<uint8_t, 32>;
  constexpr auto kTables = [] {
    std::array<Vector, 3> tables{};
    for (size_t i = 0; i < sizeof(Vector); ++i) {
      tables[0][i] = i * kBits / 8;
      tables[1][i] = ((1 << kBits) - 1) << i * kBits % 8;
      for (tables[2][i] = i % 16; tables[2][i] >= 1 << kBits;) tables[2][i] >>= kBits;
    }
    return tables;
  }();
  const auto* tables = reinterpret_cast<const __m256i*>(kTables.data());
  const __m256i places = _mm256_loadu_si256(tables);
  const __m256i masks = _mm256_loadu_si256(tables + 1);
  const __m256i lowered = _mm256_loadu_si256(tables + 2);
  size_t at = 0;
  for (; at + 16 <= packed.size(); at += 4 * kBits, bytes += sizeof(Vector)) {
    const __m256i copies = _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(&packed[at])));
    const __m256i fields = _mm256_and_si256(_mm256_shuffle_epi8(copies, places), masks);
    const __m256i halves =
        _mm256_and_si256(_mm256_or_si256(fields, _mm256_srli_epi16(fields, 4)), _mm256_set1_epi8(15));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(bytes), _mm256_shuffle_epi8(lowered, halves));
  }
  return at;
}
#endif

}  // namespace

void UnpackFields(ByteSpan packed, size_t bits, uint8_t* bytes) {
  size_t done = 0;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2"))
    done = (bits == 1 ? UnpackAvx2<1> : bits == 2 ? UnpackAvx2<2> : UnpackAvx2<4>)(packed, bytes);
#endif
  UnpackFieldsPortably(packed.subspan(done), bits, bytes + done * 8 / bits);
}

TENSORMOUNT_VECTORISED void PackFields(uint8_t* __restrict bytes, size_t count, size_t bits,
                                       uint8_t* __restrict packed) {
  std::fill_n(bytes + count, 8, 0);
  ForWidth(8 / bits, [&, size = PackedSize(count, bits)]<typename Wide>() {
    if constexpr (sizeof(Wide) > 1) {
      for (size_t i = 0; i < size; ++i) packed[i] = GatherFields(Load<Wide>(bytes + i * sizeof(Wide)));
    }
  });
}

TENSORMOUNT_VECTORISED size_t CountFullFields(const uint8_t* packed, size_t count, size_t bits) {
  size_t full = 0;
  ForWidth(8 / bits, [&]<typename Wide>() {
    const auto count_in = [](uint64_t word) {
      constexpr auto kFirstBits = LowBitsOfEach<uint64_t>(1, kFieldBits<Wide>);
      if (kFieldBits<Wide> >= 2) word &= word >> 1;
      if (kFieldBits<Wide> >= 4) word &= word >> 2;
      return std::popcount(word & kFirstBits);
    };
    const size_t words = count * bits / 64;
    const size_t more_bits = count * bits % 64;
    uint64_t last = 0;
    std::memcpy(&last, packed + 8 * words, DivideUp(more_bits, 8));
    size_t found = count_in(last & ((uint64_t{1} << more_bits) - 1));
    for (size_t i = 0; i < words; ++i) found += count_in(Load<uint64_t>(packed + 8 * i));
    full = found;
  });
  return full;
}

}  // namespace tensormount::pack
