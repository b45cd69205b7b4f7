#include "model/floats_simd.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace tensormount::simd {

#ifdef __x86_64__

namespace {

#define TENSORMOUNT_AVX2 __attribute__((target("avx2,f16c")))

// Every processor with AVX2 has F16C too.
bool HasAvx2() { return __builtin_cpu_supports("avx2") != 0; }

// E4M3 is like FP16 with a shorter exponent. Its bits, shifted into an FP16, give the value divided by 256.
TENSORMOUNT_AVX2 size_t WidenE4M3WithAvx2(const uint8_t* in, size_t count, float* out) {
  size_t i = 0;
  for (; i + kStep <= count; i += kStep) {
    const __m256i shifted =
        _mm256_slli_epi16(_mm256_cvtepi8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(in + i))), 7);
    const __m256i nan = _mm256_set1_epi16(0x3F80);
    const __m256i halves = _mm256_blendv_epi8(_mm256_andnot_si256(_mm256_set1_epi16(0x4000), shifted),
                                              _mm256_set1_epi16(0x7E00), _mm256_cmpeq_epi16(shifted & nan, nan));
    _mm256_storeu_ps(out + i, 256 * _mm256_cvtph_ps(_mm256_castsi256_si128(halves)));
    _mm256_storeu_ps(out + i + 8, 256 * _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1)));
  }
  return i;
}

TENSORMOUNT_AVX2 bool HasAnyWith(int16_t exponent, __m256i words) {
  const __m256i mask = _mm256_set1_epi16(exponent);
  return _mm256_movemask_epi8(_mm256_cmpeq_epi16(words & mask, mask)) != 0;
}

TENSORMOUNT_AVX2 size_t NarrowToHalfWithAvx2(std::span<const float> values, uint8_t* out) {
  size_t i = 0;
  for (; i + kStep <= values.size(); i += kStep) {
    const __m256i halves = _mm256_set_m128i(_mm256_cvtps_ph(_mm256_loadu_ps(&values[i + 8]), _MM_FROUND_TO_NEAREST_INT),
                                            _mm256_cvtps_ph(_mm256_loadu_ps(&values[i]), _MM_FROUND_TO_NEAREST_INT));
    if (HasAnyWith(0x7C00, halves)) break;
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + 2 * i), halves);
  }
  return i;
}

// Rounds 16 floats at a time. One vector collects the upper half of each float, and another collects the lower halves.
TENSORMOUNT_AVX2 size_t NarrowToBFloat16WithAvx2(std::span<const float> values, uint8_t* out) {
  const __m256i lower_first =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
  size_t i = 0;
  for (; i + kStep <= values.size(); i += kStep) {
    const __m256i first = _mm256_shuffle_epi8(_mm256_castps_si256(_mm256_loadu_ps(&values[i])), lower_first);
    const __m256i second = _mm256_shuffle_epi8(_mm256_castps_si256(_mm256_loadu_ps(&values[i + 8])), lower_first);
    const __m256i upper = _mm256_unpackhi_epi64(first, second);
    // Stops at infinities, NaNs, and the largest finite values, which might round up to infinity.
    if (HasAnyWith(0x7F00, upper)) break;
    // Round to nearest even: up if `lower` is above 0x8000, or is exactly 0x8000 and `upper` is odd.
    const __m256i lower = _mm256_unpacklo_epi64(first, second) | (upper & _mm256_set1_epi16(1));
    const __m256i rounds_up = _mm256_cmpgt_epi16(lower ^ _mm256_set1_epi16(INT16_MIN), _mm256_setzero_si256());
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + 2 * i),
                        _mm256_permute4x64_epi64(_mm256_sub_epi16(upper, rounds_up), 0b11'01'10'00));
  }
  return i;
}

template <bool kIsHighFirst>
TENSORMOUNT_AVX2 size_t LookUpWithAvx2(std::span<const uint8_t> codes, size_t group_size, const uint8_t* tables,
                                       uint8_t* out) {
  const __m256i lower_first =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15));
  size_t i = 0;
  for (; i + group_size <= 2 * codes.size(); tables += 32) {
    const __m256i table =
        _mm256_shuffle_epi8(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(tables)), lower_first);
    const __m256i lower_bytes = _mm256_permute4x64_epi64(table, 0b10'00'10'00);
    const __m256i upper_bytes = _mm256_permute4x64_epi64(table, 0b11'01'11'01);
    for (const size_t end = i + group_size; i < end; i += 32) {
      // Reorder the four 32-bit words of input as 0, 2, 1, 3. The unpack instructions below work within each 128-bit
      // lane, which swaps the middle two back.
      const __m256i pairs = _mm256_cvtepu8_epi16(
          _mm_shuffle_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(&codes[i / 2])), 0b11'01'10'00));
      const __m256i spread = kIsHighFirst ? _mm256_srli_epi16(pairs, 4) | _mm256_slli_epi16(pairs, 8)
                                          : pairs | _mm256_slli_epi16(pairs, 4);
      const __m256i lower = _mm256_shuffle_epi8(lower_bytes, spread & _mm256_set1_epi8(15));
      const __m256i upper = _mm256_shuffle_epi8(upper_bytes, spread & _mm256_set1_epi8(15));
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + 2 * i), _mm256_unpacklo_epi8(lower, upper));
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + 2 * i + 32), _mm256_unpackhi_epi8(lower, upper));
    }
  }
  return i;
}

}  // namespace

size_t LookUpNibbles(std::span<const uint8_t> codes, bool is_high_first, size_t group_size, const uint8_t* tables,
                     uint8_t* out) {
  return HasAvx2() ? (is_high_first ? LookUpWithAvx2<true> : LookUpWithAvx2<false>)(codes, group_size, tables, out) : 0;
}
size_t WidenF8E4M3(const uint8_t* in, size_t count, float* out) {
  return HasAvx2() ? WidenE4M3WithAvx2(in, count, out) : 0;
}
size_t NarrowToHalf(std::span<const float> values, uint8_t* out) {
  return HasAvx2() ? NarrowToHalfWithAvx2(values, out) : 0;
}
size_t NarrowToBFloat16(std::span<const float> values, uint8_t* out) {
  return HasAvx2() ? NarrowToBFloat16WithAvx2(values, out) : 0;
}

#else

size_t LookUpNibbles(std::span<const uint8_t>, bool, size_t, const uint8_t*, uint8_t*) { return 0; }
size_t WidenF8E4M3(const uint8_t*, size_t, float*) { return 0; }
size_t NarrowToHalf(std::span<const float>, uint8_t*) { return 0; }
size_t NarrowToBFloat16(std::span<const float>, uint8_t*) { return 0; }

#endif

}  // namespace tensormount::simd
