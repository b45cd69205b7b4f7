#include "pack/codec/select.h"

#include <utility>

#include "base/numbers.h"

#ifdef __x86_64__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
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

size_t KeepScalar(const uint8_t* bytes, const uint8_t* keys, size_t count, uint8_t key, uint8_t* kept) {
  size_t size = 0;
  for (size_t i = 0; i < count; ++i) {
    kept[size] = bytes[i];
    size += keys[i] == key ? 1 : 0;
  }
  return size;
}

void ExpandScalar(const uint8_t* codes, size_t count, const uint8_t* values, uint8_t escape, const uint8_t* escaped,
                  uint8_t* bytes) {
  for (size_t i = 0; i < count; ++i) {
    const uint8_t is_escape = codes[i] == escape ? 0xFF : 0;  // A branch would be mispredicted.
    bytes[i] = (*escaped & is_escape) | (values[codes[i]] & ~is_escape);
    escaped += is_escape & 1;
  }
}

// A table of byte shuffles, indexed by an 8-bit mask that selects among eight elements of `kWidth` bytes. Each shuffle
// moves the selected elements to the front or, with kSpread, does the reverse. All other output bytes become zero.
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

#ifdef __x86_64__
#define TENSORMOUNT_AVX2 __attribute__((target("avx2,popcnt")))

TENSORMOUNT_AVX2 __m128i Load8(const void* from) { return _mm_loadl_epi64(static_cast<const __m128i*>(from)); }
TENSORMOUNT_AVX2 __m128i Load16(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }
TENSORMOUNT_AVX2 __m256i Load32(const void* from) { return _mm256_loadu_si256(static_cast<const __m256i*>(from)); }

// Reads eight elements, and writes the ones that `mask` selects contiguously at `to`. May write garbage after them.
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

// Returns a mask with bit i set if bytes[i] equals `value`, for kStep bytes.
TENSORMOUNT_AVX2 uint32_t WhereEqual(const uint8_t* bytes, size_t value) {
  return _mm256_movemask_epi8(_mm256_cmpeq_epi8(Load32(bytes), _mm256_set1_epi8(static_cast<char>(value))));
}

TENSORMOUNT_AVX2 std::array<size_t, kGroups> CountKeysAvx2(const uint8_t* keys, size_t count) {
  constexpr size_t kMaxByteValue = 255;
  std::array<size_t, kGroups> counts{};
  while (count >= kStep) {
    __m256i found[kGroups] = {};
    for (size_t step = 0; step < kMaxByteValue && count >= kStep; ++step, keys += kStep, count -= kStep) {
#pragma GCC unroll 8
      for (size_t key = 0; key < kGroups; ++key)
        found[key] =
            _mm256_sub_epi8(found[key], _mm256_cmpeq_epi8(Load32(keys), _mm256_set1_epi8(static_cast<char>(key))));
    }
#pragma GCC unroll 8
    for (size_t key = 0; key < kGroups; ++key) {
      const __m256i sums = _mm256_sad_epu8(found[key], _mm256_setzero_si256());
      counts[key] += sums[0] + sums[1] + sums[2] + sums[3];
    }
  }
  for (size_t i = 0; i < count; ++i) ++counts[keys[i]];
  return counts;
}

// Reads kStep elements, and writes the ones that `mask` selects contiguously at `to`. Returns the end of the output.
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

// For each byte of `keys`, counts the equal bytes before it in its 128-bit lane. Each pass of the loop handles two key
// values, keeping one count in each nibble.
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

TENSORMOUNT_AVX2 size_t KeepAvx2(const uint8_t* bytes, const uint8_t* keys, size_t count, uint8_t key, uint8_t* kept) {
  uint8_t* next = kept;
  for (; count >= kStep; count -= kStep, bytes += kStep, keys += kStep)
    next = PackChosen<1>(bytes, WhereEqual(keys, key), next);
  return next - kept + KeepScalar(bytes, keys, count, key, next);
}

TENSORMOUNT_AVX2 void ExpandAvx2(const uint8_t* codes, size_t count, const uint8_t* values, uint8_t escape,
                                 const uint8_t* escaped, uint8_t* bytes) {
  const __m256i table = _mm256_broadcastsi128_si256(Load16(values));
  const __m256i escapes = _mm256_set1_epi8(static_cast<char>(escape));
  const __m256i eighth_byte = _mm256_setr_epi64x(-1, 0x0707070707070707, -1, 0x0707070707070707);
  for (; count >= kStep; count -= kStep, codes += kStep, bytes += kStep) {
    const __m256i these = Load32(codes);
    const __m256i is_escape = _mm256_cmpeq_epi8(these, escapes);
    const uint32_t mask = _mm256_movemask_epi8(is_escape);
    // A prefix sum: the negated count of escapes so far in each 128-bit lane.
    __m256i seen = _mm256_add_epi8(is_escape, _mm256_slli_epi64(is_escape, 8));
    seen = _mm256_add_epi8(seen, _mm256_slli_epi64(seen, 16));
    seen = _mm256_add_epi8(seen, _mm256_slli_epi64(seen, 32));
    seen = _mm256_add_epi8(seen, _mm256_shuffle_epi8(seen, eighth_byte));
    const __m256i halves = _mm256_set_m128i(Load16(escaped + __builtin_popcount(mask & 0xFFFF)), Load16(escaped));
    const __m256i from_below = _mm256_shuffle_epi8(halves, _mm256_sub_epi8(is_escape, seen));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(bytes),
                        _mm256_blendv_epi8(_mm256_shuffle_epi8(table, these), from_below, is_escape));
    escaped += __builtin_popcount(mask);
  }
  ExpandScalar(codes, count, values, escape, escaped, bytes);
}
#elif defined(__aarch64__)
size_t KeepNeon(const uint8_t* bytes, const uint8_t* keys, size_t count, uint8_t key, uint8_t* kept) {
  const uint8x8_t bit_of_lane = vcreate_u8(0x8040201008040201);
  uint8_t* next = kept;
  for (; count >= 8; count -= 8, bytes += 8, keys += 8) {
    const uint8x8_t is_kept = vceq_u8(vld1_u8(keys), vdup_n_u8(key));
    const int8x8_t places = vld1_s8(kShuffles<1, false>[vaddv_u8(vand_u8(is_kept, bit_of_lane))].data());
    vst1_u8(next, vtbl1_u8(vld1_u8(bytes), vreinterpret_u8_s8(places)));
    next += vaddv_u8(vshr_n_u8(is_kept, 7));
  }
  return next - kept + KeepScalar(bytes, keys, count, key, next);
}

void ExpandNeon(const uint8_t* codes, size_t count, const uint8_t* values, uint8_t escape, const uint8_t* escaped,
                uint8_t* bytes) {
  const uint8x16_t table = vld1q_u8(values);
  const uint8x16_t zeros = vdupq_n_u8(0);
  for (; count >= 16; count -= 16, codes += 16, bytes += 16) {
    const uint8x16_t these = vld1q_u8(codes);
    const uint8x16_t is_escape = vceqq_u8(these, vdupq_n_u8(escape));
    const uint8x16_t ones = vshrq_n_u8(is_escape, 7);
    uint8x16_t seen = vaddq_u8(ones, vextq_u8(zeros, ones, 15));  // The number of escapes so far.
    seen = vaddq_u8(seen, vextq_u8(zeros, seen, 14));
    seen = vaddq_u8(seen, vextq_u8(zeros, seen, 12));
    seen = vaddq_u8(seen, vextq_u8(zeros, seen, 8));
    vst1q_u8(bytes, vbslq_u8(is_escape, vqtbl1q_u8(vld1q_u8(escaped), vsubq_u8(seen, ones)), vqtbl1q_u8(table, these)));
    escaped += vgetq_lane_u8(seen, 15);
  }
  ExpandScalar(codes, count, values, escape, escaped, bytes);
}
#endif

}  // namespace

const SelectLoops& ScalarLoops() {
  static constexpr SelectLoops kScalar = {CountKeysScalar, GroupScalar, UngroupScalar, MaskScalar,
                                          UnmaskScalar,    CountBits,   KeepScalar,    ExpandScalar};
  return kScalar;
}

const SelectLoops& BestLoops() {
#ifdef __x86_64__
  static constexpr SelectLoops kAvx2 = {CountKeysAvx2, GroupAvx2,     UngroupAvx2, MaskAvx2,
                                        UnmaskAvx2,    CountBitsAvx2, KeepAvx2,    ExpandAvx2};
  return __builtin_cpu_supports("avx2") ? kAvx2 : ScalarLoops();
#elif defined(__aarch64__)
  static constexpr SelectLoops kNeon = {CountKeysScalar, GroupScalar, UngroupScalar, MaskScalar,
                                        UnmaskScalar,    CountBits,   KeepNeon,      ExpandNeon};
  return kNeon;
#else
  return ScalarLoops();
#endif
}

}  // namespace tensormount::pack
