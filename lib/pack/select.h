#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// The loops that move elements by a key or a mask. No compiler vectorises these, so they have a second form by hand.
namespace tensormount::pack {

inline constexpr size_t kGroups = 8;
// How far past the last element that they take or fill the loops may read or write a group, or a list of bytes.
inline constexpr size_t kSlack = 32;

template <typename Byte>
using GroupStarts = std::array<Byte*, kGroups>;

struct SelectLoops {
  // Appends each element, of 1, 2, 4 or 8 bytes, to the group that its key names.
  void (*group)(const uint8_t* elements, const uint8_t* keys, size_t count, size_t width, GroupStarts<uint8_t> groups);
  void (*ungroup)(GroupStarts<const uint8_t> groups, const uint8_t* keys, size_t count, size_t width,
                  uint8_t* elements);
  // Keeps the bytes that are not zero, and sets a bit for each. Returns how many there are.
  size_t (*mask)(const uint8_t* bytes, size_t count, uint8_t* bits, uint8_t* kept);
  void (*unmask)(const uint8_t* bits, const uint8_t* kept, size_t count, uint8_t* bytes);
  size_t (*count_bits)(const uint8_t* bits, size_t size);
};

const SelectLoops& ScalarLoops();
// The fastest that this processor has.
const SelectLoops& BestLoops();

// Calls work<T>() with the unsigned type of `width` bytes.
void ForWidth(size_t width, const auto& work) {
  if (width == 1) work.template operator()<uint8_t>();
  if (width == 2) work.template operator()<uint16_t>();
  if (width == 4) work.template operator()<uint32_t>();
  if (width == 8) work.template operator()<uint64_t>();
}

}  // namespace tensormount::pack
