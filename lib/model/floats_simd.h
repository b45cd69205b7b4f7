#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// The conversions that compilers do not vectorise well. Each does whole steps from the start, for as long as it can,
// and returns how many values that was. The rest is for its caller's plain loop.
namespace tensormount::simd {

inline constexpr size_t kStep = 16;

size_t WidenF8E4M3(const uint8_t* in, size_t count, float* out);
// These stop at a step that would hold an infinity or a NaN.
size_t NarrowToHalf(std::span<const float> values, uint8_t* out);
size_t NarrowToBFloat16(std::span<const float> values, uint8_t* out);

// Each 4-bit code, two to a byte, as the 16-bit word that it indexes in its group's table of 16. `group_size` is a
// multiple of 32. It takes whole groups.
size_t LookUpHalves(std::span<const uint8_t> codes, bool is_high_first, size_t group_size, const uint8_t* tables,
                    uint8_t* out);

}  // namespace tensormount::simd
