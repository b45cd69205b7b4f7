#pragma once

// The arithmetic of delta coding. Each element is replaced by its distance from the corresponding element of the
// reference data. The distance is counted in representable values (ULPs, for floats), which the code calls "steps".

#include "base/bytes.h"
#include "model/dtype.h"
#include "pack/codec/select.h"

namespace tensormount::pack {

// The numeric format of the elements in a delta.
struct Numbers {
  // `dtype` is null for non-tensor data. `size` is the total size of the elements in bytes.
  static Numbers Of(const DType* dtype, uint64_t size);
  bool is_valid() const;

  uint8_t width = 1;
  uint8_t mantissa_bits = 0;  // 0 for anything but floats.
  uint8_t zero_bits = 0;      // How many low bits are zero in every element, as in floats that were upcast.
  // AssignGroups groups the deltas by the exponents of their reference elements. Group 0 takes this exponent and all
  // larger ones, group 1 takes the next smaller exponent, and so on.
  uint16_t top_exponent = 0;
};

// Returns `numbers` with `zero_bits` and `top_exponent` chosen for these elements.
Numbers FitToElements(Numbers numbers, ByteSpan elements, ByteSpan reference);

// Writes the differences to `steps`, zigzag-encoded: 0, -1, 1, -2 become 0, 1, 2, 3.
void Subtract(ByteSpan elements, const uint8_t* reference, Numbers numbers, uint8_t* steps);
void AddInPlace(MutableByteSpan steps, const uint8_t* reference, Numbers numbers);

// Sorts elements into groups by the exponent of their reference element. Writes each element's group number to `keys`,
// and returns the size of each group.
//
// Deltas are counted in ULPs, so the same absolute change gives a larger delta for a smaller float. The deltas within
// one group thus have similar sizes, and compress better on their own.
std::array<size_t, kGroups> AssignGroups(ByteSpan reference, Numbers numbers, uint8_t* keys);

}  // namespace tensormount::pack
