#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// The conversions that compilers do not vectorise well. Each does whole steps from the start, for as long as it can,
// and returns how many values that was. The rest is for the plain loops in floats.cc.
namespace tensormount::simd {

inline constexpr size_t kStep = 16;

size_t WidenF8E4M3(const uint8_t* in, size_t count, float* out);
// These stop at a step that would hold an infinity or a NaN.
size_t NarrowToHalf(std::span<const float> values, uint8_t* out);
size_t NarrowToBFloat16(std::span<const float> values, uint8_t* out);

}  // namespace tensormount::simd
