#include "pack/codec/select.h"

#include <utility>

#include "base/numbers.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace tensormount::pack {
namespace {

std::array<size_t, kGroups> CountKeysScalar(const uint8_t* keys, size_t count) {
  std::array<size_t, kGroups> counts{};
  for (size_t i = 0; i < count; ++i) ++counts[keys[i]];
  return counts;
}

void GroupScalar(const uint8_t* elements, const uint8_t* keys, size_t count, size_t width, GroupStarts groups) {
  ForWidth(width, [&]<typename T>() {
    for (size_t i = 0; i < count; ++i) {
      StoreAt<T>(std::exchange(groups[keys[i]], groups[keys[i]] + sizeof(T)), Load<T>(elements + i * sizeof(T)));
    }
  });
}

void UngroupFrom(size_t first, GroupedPlanes& groups, const uint8_t* keys, size_t count, uint8_t* planes) {
  ForWidth(groups.width, [&, stride = groups.stride]<typename T>() {
    for (size_t i = first; i < count; ++i) {
      const uint8_t* from = groups.next[keys[i]]++;
      for (size_t k = 0; k < sizeof(T); ++k) planes[k * count + i] = from[k * stride];
    }
  });
}

void UngroupScalar(GroupedPlanes& groups, const uint8_t* keys, size_t count, uint8_t* planes) {
  UngroupFrom(0, groups, keys, count, planes);
}

size_t MaskScalar(const uint8_t* bytes, size_t count, uint8_t* bits, uint8_t* kept) {
  std::fill_n(bits, DivideUp(count, 8), 0);
  size_t size = 0;
  for (size_t i = 0; i < count; ++i) {
    const unsigned is_kept = bytes[i] != 0 ? 1 : 0;
    bits[i / 8] |= is_kept << i % 8;
    kept[size] = bytes[i];
    size += is_kept;
  }
  return size;
}

void UnmaskScalar(const uint8_t* bits, const uint8_t* kept, size_t count, uint8_t* bytes) {
  for (size_t i = 0; i < count; ++i) {
    const unsigned is_kept = bits[i / 8] >> i % 8 & 1;
    bytes[i] = *kept & -is_kept;
    kept += is_kept;
  }
}

inline size_t CountBits(const uint8_t* bits, size_t size) {
  size_t count = 0;
  for (; size >= 8; size -= 8, bits += 8) count += std::popcount(Load<uint64_t>(bits));
  for (; size > 0; --size) count += std::popcount(*bits++);
  return count;
}

#ifdef __x86_64__
#define TENSORMOUNT_AVX2 __attribute__((target("avx2,popcnt")))

// For each mask of eight elements of `kWidth` bytes, the byte shuffle that packs the chosen ones together, or spreads
// them out again. Its other bytes give zero.
template <size_t kWidth, bool kSpread>
alignas(16) constexpr auto kShuffles = [] {
  std::array<std::array<int8_t, 8 * kWidth>, 256> table{};
  for (size_t mask = 0; mask < table.size(); ++mask) {
    table[mask].fill(-1);
    for (size_t place = 0, rank = 0; place < 8; ++place) {
      if ((mask >> place & 1) == 0) continue;
      for (size_t k = 0; k < kWidth; ++k) {
        table[mask][(kSpread ? place : rank) * kWidth + k] = static_cast<int8_t>((kSpread ? rank : place) * kWidth + k);
      }
      ++rank;
    }
  }
  return table;
}();

TENSORMOUNT_AVX2 __m128i Load8(const void* from) { return _mm_loadl_epi64(static_cast<const __m128i*>(from)); }
TENSORMOUNT_AVX2 __m128i Load16(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }
TENSORMOUNT_AVX2 __m256i Load32(const void* from) { return _mm256_loadu_si256(static_cast<const __m256i*>(from)); }

// Packs those of eight elements that `mask` chooses at `to`, and writes anything after them.
template <size_t kWidth>
TENSORMOUNT_AVX2 void PackEight(const uint8_t* from, uint8_t mask, void* to) {
  if constexpr (kWidth == 1) {
    _mm_storel_epi64(static_cast<__m128i*>(to), _mm_shuffle_epi8(Load8(from), Load8(&kShuffles<1, false>[mask])));
  } else if constexpr (kWidth == 2) {
    _mm_storeu_si128(static_cast<__m128i*>(to), _mm_shuffle_epi8(Load16(from), Load16(&kShuffles<2, false>[mask])));
  } else {
    const __m256i places = _mm256_cvtepi8_epi32(Load8(&kShuffles<1, false>[mask]));
    _mm256_storeu_si256(static_cast<__m256i*>(to), _mm256_permutevar8x32_epi32(Load32(from), places));
  }
}

constexpr size_t kStep = 32;

// A bit for each of kStep bytes.
TENSORMOUNT_AVX2 uint32_t WhereEqual(const uint8_t* bytes, size_t value) {
  return _mm256_movemask_epi8(_mm256_cmpeq_epi8(Load32(bytes), _mm256_set1_epi8(static_cast<char>(value))));
}

TENSORMOUNT_AVX2 std::array<size_t, kGroups> CountKeysAvx2(const uint8_t* keys, size_t count) {
  const size_t whole = count / kStep * kStep;
  std::array<size_t, kGroups> counts = CountKeysScalar(keys + whole, count - whole);
  for (size_t key = 0; key < kGroups; key += 4) {
    std::array<size_t, 4> found{};  // Few enough to stay in registers.
    for (size_t at = 0; at < whole; at += kStep) {
#pragma GCC unroll 4
      for (size_t i = 0; i < found.size(); ++i) found[i] += __builtin_popcount(WhereEqual(keys + at, key + i));
    }
    for (size_t i = 0; i < found.size(); ++i) counts[key + i] += found[i];
  }
  return counts;
}

// Packs those of kStep elements that `mask` chooses at `to`, and returns where they end.
template <size_t kWidth>
TENSORMOUNT_AVX2 uint8_t* PackChosen(const uint8_t* elements, uint32_t mask, uint8_t* to) {
#pragma GCC unroll 4
  for (size_t at = 0; at < kStep; at += 8) {
    const uint8_t eight = mask >> at;
    PackEight<kWidth>(elements + at * kWidth, eight, to);
    to += __builtin_popcount(eight) * kWidth;
  }
  return to;
}

template <size_t kWidth>
TENSORMOUNT_AVX2 void GroupVectors(const uint8_t* elements, const uint8_t* keys, size_t count, GroupStarts groups) {
  for (; count >= kStep; count -= kStep, keys += kStep, elements += kStep * kWidth) {
#pragma GCC unroll 8
    for (size_t key = 0; key < kGroups; ++key) {
      groups[key] = PackChosen<kWidth>(elements, WhereEqual(keys, key), groups[key]);
    }
  }
  GroupScalar(elements, keys, count, kWidth, groups);
}

// For each key, how many before it in its half of the vector are the same. Two groups count in the halves of one byte.
TENSORMOUNT_AVX2 inline __m256i RanksOf(__m256i keys) {
  __m256i ranks = _mm256_setzero_si256();
#pragma GCC unroll 4
  for (size_t pair = 0; pair < kGroups / 2; ++pair) {
    __m256i counts = _mm256_shuffle_epi8(_mm256_set1_epi64x(int64_t{0x1001} << 16 * pair), keys);
    counts = _mm256_slli_si256(counts, 1);
    counts = _mm256_add_epi8(counts, _mm256_slli_si256(counts, 1));
    counts = _mm256_add_epi8(counts, _mm256_slli_si256(counts, 2));
    counts = _mm256_add_epi8(counts, _mm256_slli_si256(counts, 4));
    counts = _mm256_add_epi8(counts, _mm256_slli_si256(counts, 8));
    const __m256i own_half = _mm256_shuffle_epi8(_mm256_set1_epi64x(int64_t{0xF00F} << 16 * pair), keys);
    ranks = _mm256_or_si256(ranks, _mm256_and_si256(counts, own_half));
  }
  return _mm256_and_si256(_mm256_or_si256(ranks, _mm256_srli_epi16(ranks, 4)), _mm256_set1_epi8(0x0F));
}

template <size_t kWidth>
TENSORMOUNT_AVX2 void UngroupVectors(GroupedPlanes& groups, const uint8_t* keys, size_t count, uint8_t* planes) {
  const size_t stride = groups.stride;
  auto next = groups.next;
  size_t at = 0;
  for (; at + kStep <= count; at += kStep) {
    const __m256i these = Load32(keys + at);
    const __m256i ranks = RanksOf(these);
    __m256i merged[kWidth] = {};
#pragma GCC unroll 8
    for (size_t key = 0; key < kGroups; ++key) {
      const __m256i is_here = _mm256_cmpeq_epi8(these, _mm256_set1_epi8(static_cast<char>(key)));
      const uint32_t mask = _mm256_movemask_epi8(is_here);
      const uint8_t* second_half = next[key] + __builtin_popcount(mask & 0xFFFF);
#pragma GCC unroll 8
      for (size_t k = 0; k < kWidth; ++k) {
        const __m256i halves = _mm256_set_m128i(Load16(second_half + k * stride), Load16(next[key] + k * stride));
        merged[k] = _mm256_blendv_epi8(merged[k], _mm256_shuffle_epi8(halves, ranks), is_here);
      }
      next[key] += __builtin_popcount(mask);
    }
#pragma GCC unroll 8
    for (size_t k = 0; k < kWidth; ++k)
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(planes + k * count + at), merged[k]);
  }
  groups.next = next;
  UngroupFrom(at, groups, keys, count, planes);
}

void GroupAvx2(const uint8_t* elements, const uint8_t* keys, size_t count, size_t width, GroupStarts groups) {
  if (width == 1) GroupVectors<1>(elements, keys, count, groups);
  if (width == 2) GroupVectors<2>(elements, keys, count, groups);
  if (width == 4) GroupVectors<4>(elements, keys, count, groups);
  if (width == 8) GroupScalar(elements, keys, count, width, groups);
}

void UngroupAvx2(GroupedPlanes& groups, const uint8_t* keys, size_t count, uint8_t* planes) {
  ForWidth(groups.width, [&]<typename T>() { UngroupVectors<sizeof(T)>(groups, keys, count, planes); });
}

TENSORMOUNT_AVX2 size_t MaskAvx2(const uint8_t* bytes, size_t count, uint8_t* bits, uint8_t* kept) {
  uint8_t* next = kept;
  for (; count >= kStep; count -= kStep, bytes += kStep, bits += kStep / 8) {
    const uint32_t mask = ~WhereEqual(bytes, 0);
    StoreAt<uint32_t>(bits, mask);
    next = PackChosen<1>(bytes, mask, next);
  }
  return next - kept + MaskScalar(bytes, count, bits, next);
}

TENSORMOUNT_AVX2 void UnmaskAvx2(const uint8_t* bits, const uint8_t* kept, size_t count, uint8_t* bytes) {
#pragma GCC unroll 4
  for (; count >= 8; count -= 8, bytes += 8) {
    const uint8_t eight = *bits++;
    _mm_storel_epi64(reinterpret_cast<__m128i*>(bytes),
                     _mm_shuffle_epi8(Load8(kept), Load8(&kShuffles<1, true>[eight])));
    kept += __builtin_popcount(eight);
  }
  UnmaskScalar(bits, kept, count, bytes);
}

TENSORMOUNT_AVX2 __attribute__((flatten)) size_t CountBitsAvx2(const uint8_t* bits, size_t size) {
  return CountBits(bits, size);
}
#endif

}  // namespace

const SelectLoops& ScalarLoops() {
  static constexpr SelectLoops kScalar = {CountKeysScalar, GroupScalar,  UngroupScalar,
                                          MaskScalar,      UnmaskScalar, CountBits};
  return kScalar;
}

const SelectLoops& BestLoops() {
#ifdef __x86_64__
  static constexpr SelectLoops kAvx2 = {CountKeysAvx2, GroupAvx2, UngroupAvx2, MaskAvx2, UnmaskAvx2, CountBitsAvx2};
  if (__builtin_cpu_supports("avx2")) return kAvx2;
#endif
  return ScalarLoops();
}

}  // namespace tensormount::pack
