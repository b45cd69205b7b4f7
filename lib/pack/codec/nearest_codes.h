#pragma once

// The inner loop of predicting quantised blocks: rounds floats to the nearest quantised value, given each group's
// scale.

#include <cstddef>
#include <cstdint>

namespace tensormount::pack {

struct GridValues {
  const float* values;
  size_t count;       // A multiple of 32.
  size_t group_size;  // 16 or 32.
  // One factor and one base (offset) for each group. A factor is 2 / scale, so it converts a value to half steps.
  const float* factors;
  const float* bases;
  int zero;
  int code_bits;
};

// Writes each value's nearest quantised value to `codes`. Writes 0xFF to `leans_down` if the second nearest is the one
// below, and 0 if it is the one above.
void FindNearestCodes(const GridValues& grid, uint8_t* codes, uint8_t* leans_down);
// The same as FindNearestCodes, but without CPU-specific instructions.
void FindNearestCodesPortably(const GridValues& grid, uint8_t* codes, uint8_t* leans_down);

}  // namespace tensormount::pack
