#pragma once

// Rectangular parts of a tensor's index space.

#include <cstdint>
#include <span>
#include <vector>

namespace tensormount {

struct Box {
  std::vector<uint64_t> start;
  std::vector<uint64_t> size;

  Box Overlap(const Box& other) const;
  // The same box, with its start relative to the start of `outer`.
  Box Within(const Box& outer) const;
};

// Cuts a strided tensor into rectangular tiles. A tile has at most `limit` elements. It also spans at most `limit`
// elements of the storage, counting the gaps. The axes with the largest strides are cut first. Tiles are numbered in
// storage order.
class Tiling {
 public:
  Tiling(std::vector<uint64_t> shape, std::span<const uint64_t> strides, uint64_t limit);

  uint64_t count() const { return count_; }
  Box At(uint64_t number) const;
  uint64_t NumberOf(std::span<const uint64_t> element) const;

 private:
  std::vector<uint64_t> shape_;
  std::vector<uint64_t> tile_;
  // The strides of the tile numbers: moving one tile along axis i adds numbering_[i] to the tile's number.
  std::vector<uint64_t> numbering_;
  uint64_t count_ = 1;
};

// Copies an array of shape `size` from one strided layout to another. Strides are counted in elements. `width` is the
// element size in bytes: 1, 2, 4, 8 or 16.
void CopyElements(std::span<const uint64_t> size, uint32_t width, const uint8_t* from,
                  std::span<const uint64_t> from_strides, uint8_t* to, std::span<const uint64_t> to_strides);

}  // namespace tensormount
