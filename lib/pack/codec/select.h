#pragma once

// Loops that select or reorder elements by a key or a mask. Compilers cannot vectorise them, so they also have
// hand-written SIMD versions.

#include <array>
#include <cstddef>
#include <cstdint>

namespace tensormount::pack {

inline constexpr size_t kGroups = 8;
// The loops in this file may read or write up to this many bytes past the end of their data, so buffers need
// this much padding.
inline constexpr size_t kSlack = 32;

using GroupStarts = std::array<uint8_t*, kGroups>;

// Elements that have been sorted into groups and split into byte planes. Consecutive planes are `stride` bytes apart.
struct GroupedPlanes {
  size_t width;
  size_t stride;
  std::array<const uint8_t*, kGroups> next;  // Each group's next element, in the first plane.
};

struct SelectLoops {
  std::array<size_t, kGroups> (*count_keys)(const uint8_t* keys, size_t count);
  // Appends element i to the group numbered keys[i]. Each element has `width` bytes: 1, 2, 4 or 8.
  void (*group)(const uint8_t* elements, const uint8_t* keys, size_t count, size_t width, GroupStarts groups);
  // Puts grouped elements back in order: element i is the next unread element of group keys[i]. Writes the result as
  // byte planes of `count` bytes each.
  void (*ungroup)(GroupedPlanes& groups, const uint8_t* keys, size_t count, uint8_t* planes);
  // Copies the non-zero bytes to `kept`, and sets a bit in `bits` for each. Returns how many there are.
  size_t (*mask)(const uint8_t* bytes, size_t count, uint8_t* bits, uint8_t* kept);
  void (*unmask)(const uint8_t* bits, const uint8_t* kept, size_t count, uint8_t* bytes);
  size_t (*count_bits)(const uint8_t* bits, size_t size);
  // Copies the bytes whose key equals `key` to `kept`. Returns how many there are.
  size_t (*keep)(const uint8_t* bytes, const uint8_t* keys, size_t count, uint8_t key, uint8_t* kept);
  // Writes values[codes[i]] to bytes[i], except that each code equal to `escape` takes the next byte of `escaped`
  // instead. `values` has 16 entries. `bytes` may alias `codes`.
  void (*expand)(const uint8_t* codes, size_t count, const uint8_t* values, uint8_t escape, const uint8_t* escaped,
                 uint8_t* bytes);
};

const SelectLoops& ScalarLoops();
// The fastest implementation that this CPU supports.
const SelectLoops& BestLoops();

// Calls work<T>() with the unsigned type of `width` bytes.
void ForWidth(size_t width, const auto& work) {
  if (width == 1) work.template operator()<uint8_t>();
  if (width == 2) work.template operator()<uint16_t>();
  if (width == 4) work.template operator()<uint32_t>();
  if (width == 8) work.template operator()<uint64_t>();
}

}  // namespace tensormount::pack
