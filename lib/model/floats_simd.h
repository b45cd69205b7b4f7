#pragma once

// SIMD versions of the conversions that compilers do not vectorise well. Each function converts leading groups of kStep
// values, and returns how many values it converted. The caller's scalar loop must convert the rest.

#include <cstddef>
#include <cstdint>
#include <span>

namespace tensormount::simd {

inline constexpr size_t kStep = 16;

size_t WidenF8E4M3(const uint8_t* in, size_t count, float* out);
// These stop at the first group whose result may contain an infinity or a NaN.
size_t NarrowToHalf(std::span<const float> values, uint8_t* out);
size_t NarrowToBFloat16(std::span<const float> values, uint8_t* out);

// Replaces each 4-bit value in `codes` (two to a byte) with a 16-bit word from a table. Each group of `group_size`
// values has its own table of 16 words. `group_size` must be a multiple of 32, and only whole groups are converted.
size_t LookUpNibbles(std::span<const uint8_t> codes, bool is_high_first, size_t group_size, const uint8_t* tables,
                     uint8_t* out);

}  // namespace tensormount::simd
