#include "pack/codec/nearest_codes.h"

#include <algorithm>
#include <bit>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace tensormount::pack {
namespace {

float MiddleOfZero(const GridValues& grid) { return static_cast<float>(2 * grid.zero + 1); }
float HighestHalf(const GridValues& grid) { return static_cast<float>((2 << grid.code_bits) - 1); }

#ifdef __x86_64__

struct Avx2Limits {
  __m256 middle;
  __m256 highest;
};

// Converts 16 values to units of half a quantisation step, clamped to the quantised range. The results are in the lane
// order that _mm256_packs_epi32 produces. A NaN becomes 0, because _mm256_max_ps returns its second operand if the
// first is a NaN.
__attribute__((target("avx2"))) inline __m256i HalvesWithAvx2(const float* values, float factor, float base,
                                                              const Avx2Limits& limits) {
  const __m256 first = (_mm256_loadu_ps(values) - base) * factor + limits.middle;
  const __m256 second = (_mm256_loadu_ps(values + 8) - base) * factor + limits.middle;
  return _mm256_packs_epi32(
      _mm256_cvttps_epi32(_mm256_min_ps(_mm256_max_ps(first, _mm256_setzero_ps()), limits.highest)),
      _mm256_cvttps_epi32(_mm256_min_ps(_mm256_max_ps(second, _mm256_setzero_ps()), limits.highest)));
}

__attribute__((target("avx2"))) void FindNearestCodesWithAvx2(GridValues grid, uint8_t* codes, uint8_t* leans_down) {
  const Avx2Limits limits{_mm256_set1_ps(MiddleOfZero(grid)), _mm256_set1_ps(HighestHalf(grid))};
  const __m256i in_order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  const __m256i one = _mm256_set1_epi16(1);
  const size_t second = grid.group_size == 16 ? 1 : 0;
  for (size_t i = 0, group = 0; i < grid.count; i += 32, group += 1 + second) {
    const __m256i low = HalvesWithAvx2(grid.values + i, grid.factors[group], grid.bases[group], limits);
    const __m256i high =
        HalvesWithAvx2(grid.values + i + 16, grid.factors[group + second], grid.bases[group + second], limits);
    const __m256i nearest = _mm256_packus_epi16(_mm256_srli_epi16(low, 1), _mm256_srli_epi16(high, 1));
    const __m256i is_even = _mm256_cmpeq_epi8(_mm256_packus_epi16(low & one, high & one), _mm256_setzero_si256());
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(codes + i), _mm256_permutevar8x32_epi32(nearest, in_order));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(leans_down + i), _mm256_permutevar8x32_epi32(is_even, in_order));
  }
}

#endif

}  // namespace

// Clamps by comparing bit patterns rather than floats, because every compiler can vectorise integer comparisons.
void FindNearestCodesPortably(const GridValues& grid, uint8_t* __restrict codes, uint8_t* __restrict leans_down) {
  constexpr uint32_t kInfinity = 0x7F800000;
  const auto highest = std::bit_cast<uint32_t>(HighestHalf(grid));
  const float middle = MiddleOfZero(grid);
  for (size_t first = 0; first < grid.count; first += 16) {
    const float* values = grid.values + first;
    const float factor = grid.factors[first / grid.group_size];
    const float base = grid.bases[first / grid.group_size];
#pragma GCC unroll 1
    for (size_t i = 0; i < 16; ++i) {
      const auto bits = std::bit_cast<uint32_t>((values[i] - base) * factor + middle);
      const uint32_t unless_negative_or_nan = bits > kInfinity ? 0 : ~0U;
      const auto halves = static_cast<int32_t>(std::bit_cast<float>(std::min(bits, highest) & unless_negative_or_nan));
      codes[first + i] = halves >> 1;
      leans_down[first + i] = (halves & 1) - 1;
    }
  }
}

void FindNearestCodes(const GridValues& grid, uint8_t* codes, uint8_t* leans_down) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") != 0) return FindNearestCodesWithAvx2(grid, codes, leans_down);
#endif
  FindNearestCodesPortably(grid, codes, leans_down);
}

}  // namespace tensormount::pack
