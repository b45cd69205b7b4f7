#pragma once

#include "base/bytes.h"

// Fields of 1, 2 or 4 bits, packed from the lowest bit of each byte.
namespace tensormount::pack {

inline size_t PackedSize(size_t count, size_t bits) { return DivideUp(count * bits, 8); }

// Takes the low bits of each byte. It clears the 8 bytes after them.
void PackFields(uint8_t* bytes, size_t count, size_t bits, uint8_t* packed);
// A byte for each field that `packed` has room for.
void UnpackFields(ByteSpan packed, size_t bits, uint8_t* bytes);
// How many of the first `count` have all of their bits set.
size_t CountFullFields(const uint8_t* packed, size_t count, size_t bits);

}  // namespace tensormount::pack
