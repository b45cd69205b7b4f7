#pragma once

#include "base/bytes.h"
#include "model/dtype.h"
#include "pack/codec/select.h"

// The arithmetic of a difference. An element becomes how many representable values it lies from its reference.
namespace tensormount::pack {

struct Numbers {
  // `dtype` is null for other data, and `size` is that of all the elements.
  static Numbers Of(const DType* dtype, uint64_t size);
  bool is_valid() const;

  uint8_t width = 1;
  uint8_t mantissa_bits = 0;  // 0 for anything but floats.
  uint8_t zero_bits = 0;      // At the low end of every element, as in floats that were widened.
  uint16_t top_exponent = 0;  // That of group 0.
};

// `numbers`, with the zero bits and the exponent that suit these elements.
Numbers Fitted(Numbers numbers, ByteSpan elements, ByteSpan reference);

// Small either side of zero: 0, -1, 1, -2 become 0, 1, 2, 3.
void Subtract(ByteSpan elements, const uint8_t* reference, Numbers numbers, uint8_t* steps);
void AddInPlace(MutableByteSpan steps, const uint8_t* reference, Numbers numbers);

// The same change is more steps for a smaller float, so elements are grouped by their reference's exponent. Writes each
// one's group to `keys`, and returns how many each group has.
std::array<size_t, kGroups> AssignGroups(ByteSpan reference, Numbers numbers, uint8_t* keys);

}  // namespace tensormount::pack
