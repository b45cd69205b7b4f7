#pragma once

// Packs and unpacks bit fields that are 1, 2 or 4 bits wide. Each byte is filled from its lowest bit.

#include "base/bytes.h"

namespace tensormount::pack {

inline size_t PackedSize(size_t count, size_t bits) { return DivideUp(count * bits, 8); }

// Packs the low `bits` bits of each of `count` bytes. The buffer `bytes` needs 8 bytes of padding after those `count`
// bytes. This function zeroes the padding.
void PackFields(uint8_t* bytes, size_t count, size_t bits, uint8_t* packed);
// Writes one byte for each field in `packed`, including any padding fields in its last byte.
void UnpackFields(ByteSpan packed, size_t bits, uint8_t* bytes);
// Returns how many of the first `count` fields have all of their bits set.
size_t CountFullFields(const uint8_t* packed, size_t count, size_t bits);

}  // namespace tensormount::pack
