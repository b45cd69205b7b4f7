#pragma once

#include <cstddef>
#include <cstdint>

// The inner loop of predicting quantised blocks: rounding values to the grid of their group.
namespace tensormount::pack {

struct GridValues {
  const float* values;
  size_t count;       // A multiple of 32.
  size_t group_size;  // 16 or 32.
  // One for each group. A factor is 2 / step, so it counts halves of a step.
  const float* factors;
  const float* bases;
  int zero;
  int code_bits;
};

// Writes each value's nearest code, and 0xFF where the second nearest is the one below that, or else 0.
void FindNearestCodes(const GridValues& grid, uint8_t* codes, uint8_t* leans_down);
// The same with no instructions that a processor may lack.
void FindNearestCodesPortably(const GridValues& grid, uint8_t* codes, uint8_t* leans_down);

}  // namespace tensormount::pack
