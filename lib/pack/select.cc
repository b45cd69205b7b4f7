#include "pack/select.h"

#include <utility>

#include "base/numbers.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace tensormount::pack {
namespace {

void GroupScalar(const uint8_t* elements, const uint8_t* keys, size_t count, size_t width,
                 GroupStarts<uint8_t> groups) {
  ForWidth(width, [&]<typename T>() {
    for (size_t i = 0; i < count; ++i) {
      StoreAt<T>(std::exchange(groups[keys[i]], groups[keys[i]] + sizeof(T)), Load<T>(elements + i * sizeof(T)));
    }
  });
}

void UngroupScalar(GroupStarts<const uint8_t> groups, const uint8_t* keys, size_t count, size_t width,
                   uint8_t* elements) {
  ForWidth(width, [&]<typename T>() {
    for (size_t i = 0; i < count; ++i) {
      StoreAt<T>(elements + i * sizeof(T), Load<T>(std::exchange(groups[keys[i]], groups[keys[i]] + sizeof(T))));
    }
  });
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

// Eight elements in one register.
template <size_t kWidth>
struct Eight {
  TENSORMOUNT_AVX2 static __m128i Zero() { return _mm_setzero_si128(); }
  TENSORMOUNT_AVX2 static __m128i Or(__m128i a, __m128i b) { return _mm_or_si128(a, b); }
  TENSORMOUNT_AVX2 static __m128i At(const void* from) {
    const auto* vector = static_cast<const __m128i*>(from);
    return kWidth == 1 ? _mm_loadl_epi64(vector) : _mm_loadu_si128(vector);
  }
  TENSORMOUNT_AVX2 static void Put(void* to, __m128i eight) {
    auto* vector = static_cast<__m128i*>(to);
    kWidth == 1 ? _mm_storel_epi64(vector, eight) : _mm_storeu_si128(vector, eight);
  }
  template <bool kSpread>
  TENSORMOUNT_AVX2 static __m128i Shuffled(const uint8_t* from, uint8_t mask) {
    return _mm_shuffle_epi8(At(from), At(kShuffles<kWidth, kSpread>[mask].data()));
  }
};

template <>
struct Eight<4> {
  TENSORMOUNT_AVX2 static __m256i Zero() { return _mm256_setzero_si256(); }
  TENSORMOUNT_AVX2 static __m256i Or(__m256i a, __m256i b) { return _mm256_or_si256(a, b); }
  TENSORMOUNT_AVX2 static void Put(void* to, __m256i eight) { _mm256_storeu_si256(static_cast<__m256i*>(to), eight); }
  template <bool kSpread>
  TENSORMOUNT_AVX2 static __m256i Shuffled(const uint8_t* from, uint8_t mask) {
    const __m256i places = _mm256_cvtepi8_epi32(Eight<1>::At(kShuffles<1, kSpread>[mask].data()));
    const __m256i moved =
        _mm256_permutevar8x32_epi32(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)), places);
    return kSpread ? _mm256_andnot_si256(_mm256_srai_epi32(places, 31), moved) : moved;
  }
};

constexpr size_t kStep = 32;

// A bit for each of kStep bytes.
TENSORMOUNT_AVX2 uint32_t WhereEqual(const uint8_t* bytes, size_t value) {
  const __m256i loaded = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes));
  return _mm256_movemask_epi8(_mm256_cmpeq_epi8(loaded, _mm256_set1_epi8(static_cast<char>(value))));
}

// Packs those of kStep elements that `mask` chooses at `to`, and returns where they end.
template <size_t kWidth>
TENSORMOUNT_AVX2 uint8_t* PackChosen(const uint8_t* elements, uint32_t mask, uint8_t* to) {
#pragma GCC unroll 4
  for (size_t at = 0; at < kStep; at += 8) {
    const uint8_t eight = mask >> at;
    Eight<kWidth>::Put(to, Eight<kWidth>::template Shuffled<false>(elements + at * kWidth, eight));
    to += __builtin_popcount(eight) * kWidth;
  }
  return to;
}

template <size_t kWidth>
TENSORMOUNT_AVX2 void GroupVectors(const uint8_t* elements, const uint8_t* keys, size_t count,
                                   GroupStarts<uint8_t> groups) {
  for (; count >= kStep; count -= kStep, keys += kStep, elements += kStep * kWidth) {
#pragma GCC unroll 8
    for (size_t key = 0; key < kGroups; ++key) {
      groups[key] = PackChosen<kWidth>(elements, WhereEqual(keys, key), groups[key]);
    }
  }
  GroupScalar(elements, keys, count, kWidth, groups);
}

template <size_t kWidth>
TENSORMOUNT_AVX2 void UngroupVectors(GroupStarts<const uint8_t> groups, const uint8_t* keys, size_t count,
                                     uint8_t* elements) {
  using Vector = Eight<kWidth>;
  for (; count >= kStep; count -= kStep, keys += kStep, elements += kStep * kWidth) {
    decltype(Vector::Zero()) merged[kStep / 8] = {};
#pragma GCC unroll 8
    for (size_t key = 0; key < kGroups; ++key) {
      const uint32_t mask = WhereEqual(keys, key);
#pragma GCC unroll 4
      for (size_t part = 0; part < kStep / 8; ++part) {
        const uint8_t eight = mask >> 8 * part;
        merged[part] = Vector::Or(merged[part], Vector::template Shuffled<true>(groups[key], eight));
        groups[key] += __builtin_popcount(eight) * kWidth;
      }
    }
    for (size_t part = 0; part < kStep / 8; ++part) Vector::Put(elements + 8 * part * kWidth, merged[part]);
  }
  UngroupScalar(groups, keys, count, kWidth, elements);
}

void GroupAvx2(const uint8_t* elements, const uint8_t* keys, size_t count, size_t width, GroupStarts<uint8_t> groups) {
  if (width == 1) GroupVectors<1>(elements, keys, count, groups);
  if (width == 2) GroupVectors<2>(elements, keys, count, groups);
  if (width == 4) GroupVectors<4>(elements, keys, count, groups);
  if (width == 8) GroupScalar(elements, keys, count, width, groups);
}

void UngroupAvx2(GroupStarts<const uint8_t> groups, const uint8_t* keys, size_t count, size_t width,
                 uint8_t* elements) {
  if (width == 1) UngroupVectors<1>(groups, keys, count, elements);
  if (width == 2) UngroupVectors<2>(groups, keys, count, elements);
  if (width == 4) UngroupVectors<4>(groups, keys, count, elements);
  if (width == 8) UngroupScalar(groups, keys, count, width, elements);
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
    Eight<1>::Put(bytes, Eight<1>::Shuffled<true>(kept, eight));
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
  static constexpr SelectLoops kScalar = {GroupScalar, UngroupScalar, MaskScalar, UnmaskScalar, CountBits};
  return kScalar;
}

const SelectLoops& BestLoops() {
#ifdef __x86_64__
  static constexpr SelectLoops kAvx2 = {GroupAvx2, UngroupAvx2, MaskAvx2, UnmaskAvx2, CountBitsAvx2};
  if (__builtin_cpu_supports("avx2")) return kAvx2;
#endif
  return ScalarLoops();
}

}  // namespace tensormount::pack
