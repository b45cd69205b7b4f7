#pragma once

#include <cstdint>
#include <span>
#include <vector>

// Rectangular parts of a tensor's index space.
namespace tensormount {

struct Box {
  std::vector<uint64_t> start;
  std::vector<uint64_t> size;

  Box Overlap(const Box& other) const;
  // The same box, counted from the corner of `outer`.
  Box Within(const Box& outer) const;
};

// Cuts a shape into boxes that each hold, and under `strides` reach over, at most `limit` elements. Axes with small
// strides stay whole as long as they can, and boxes are numbered in the order of the storage.
class Tiling {
 public:
  Tiling(std::vector<uint64_t> shape, std::span<const uint64_t> strides, uint64_t limit);

  uint64_t count() const { return count_; }
  Box At(uint64_t number) const;
  uint64_t NumberOf(std::span<const uint64_t> element) const;

 private:
  std::vector<uint64_t> shape_;
  std::vector<uint64_t> tile_;
  std::vector<uint64_t> numbering_;  // How much the next tile along each axis adds to the number.
  uint64_t count_ = 1;
};

// Copies a box of `size` between two layouts. Strides count elements, which are 1, 2, 4, 8 or 16 bytes wide.
void CopyElements(std::span<const uint64_t> size, uint32_t width, const uint8_t* from,
                  std::span<const uint64_t> from_strides, uint8_t* to, std::span<const uint64_t> to_strides);

}  // namespace tensormount
