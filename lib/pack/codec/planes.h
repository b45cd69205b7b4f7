#pragma once

// Splits elements into byte planes, where plane k holds byte k of every element. Floats compress better this way,
// because the exponent is predictable and the mantissa is noise.
//
// With `rotated`, each element's top 16 bits are first rotated left by one bit. That moves the sign bit away, so that
// the last plane holds the whole BF16 or F32 exponent. A one-byte element is rotated as a single byte.

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace tensormount::pack {

struct PlaneLayout {
  bool Divides(size_t size) const { return std::has_single_bit(width) && width <= 8 && size % width == 0; }

  uint8_t width = 1;  // 1, 2, 4 or 8.
  bool rotated = false;
};

// Writes the planes one after another.
void SplitPlanes(const uint8_t* elements, size_t count, PlaneLayout layout, uint8_t* planes);
void MergePlanes(const std::array<const uint8_t*, 8>& planes, size_t count, PlaneLayout layout, uint8_t* elements);

}  // namespace tensormount::pack
