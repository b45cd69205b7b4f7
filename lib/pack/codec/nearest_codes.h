#pragma once

// Rounds floats to the nearest quantised value, given the scale of each group of values. This is the inner loop of
// predicting a quantised tensor from a more precise copy of its weights.

#include <cstddef>
#include <cstdint>

namespace tensormount::pack {

struct GridValues {
  const float* values;
  size_t count;       // A multiple of 32.
  size_t group_size;  // 16 or 32.
  // Each group of `group_size` values has one entry in both arrays. (value - base) * factor is the value measured in
  // half quantisation steps, so `factors` holds 2 / scale.
  const float* factors;
  const float* bases;
  int zero;
  int code_bits;
};

// Writes each value's nearest quantised value to `codes`. `leans_down` gets 0xFF where the second-nearest quantised
// value is below the nearest, and 0 where it is above.
void FindNearestCodes(const GridValues& grid, uint8_t* codes, uint8_t* leans_down);
// The same as FindNearestCodes, but without CPU-specific instructions.
void FindNearestCodesPortably(const GridValues& grid, uint8_t* codes, uint8_t* leans_down);

}  // namespace tensormount::pack
