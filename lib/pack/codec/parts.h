#pragma once

// Reads the input for a Coding::Predicted chunk. That input is another copy of the chunk's weights, in another type or
// layout. It is described by a list of `Part`s. Each `Part` is a run of elements in some file, possibly with permuted
// rows.

#include <functional>

#include "base/bytes.h"
#include "pack/codec/element_types.h"

namespace tensormount::pack {

// A permutation of a matrix's rows. Each group of `ways * rows_per_way` rows is cut into `ways` runs, which are then
// interleaved. With 2 ways of 3 rows, the order is 0, 3, 1, 4, 2, 5.
struct RowOrder {
  uint64_t rows_per_group() const { return uint64_t{ways} * rows_per_way; }
  uint64_t elements_per_group() const { return rows_per_group() * row; }
  // Maps an element's index in the permuted order to its index in storage.
  uint64_t StoredAt(uint64_t position) const;

  uint32_t row = 1;  // The row length in elements. It is a whole number of quantisation blocks.
  uint16_t ways = 1;
  uint16_t rows_per_way = 1;
};

// A range of elements in another tensor. The decoder computes a chunk's likely values from such ranges, and then
// applies the stored corrections. The struct has the same layout as in the manifest on disk.
struct Part {
  // Returns the byte range of the file that holds these elements. If the rows are permuted, the range covers whole
  // groups of rows, because the permutation mixes the rows within each group (see RowOrder).
  Extent extent() const;
  bool is_valid() const;

  uint64_t offset = 0;
  uint32_t file = 0;
  uint32_t skip = 0;  // The number of leading elements to skip, after the rows have been permuted.
  uint32_t count = 0;
  RowOrder order;
  // The type of the elements. ElementType::Zero stands for `count` zeros, and refers to no file.
  ElementType type = ElementType::Zero;
  std::array<uint8_t, 3> padding{};
};

// Returns a non-empty prefix of `extent` of a file. The callee chooses how long the prefix is.
using ReadSome = std::function<Bytes(uint32_t file, Extent extent)>;

// Streams the elements of a list of `Part`s in order, buffering only a little at a time. Each `Part` must be valid.
class PartReader {
 public:
  PartReader(std::span<const Part> parts, const ReadSome& read) : rest_(parts), read_(read) {}

  // Both read the next elements. Use ReadValues if they are numbers, and ReadBytes if their type is ElementType::Byte.
  void ReadValues(std::span<float> out);
  void ReadBytes(MutableByteSpan out);

 private:
  // A run of `count` contiguous elements. `blocks` points at encoded data, and the run starts at its element `first`.
  struct Run {
    ElementType type;
    const uint8_t* blocks;
    uint64_t first;
    uint64_t count;
  };

  Run NextRun(uint64_t most);
  // Ensures that the buffer `held_` contains the byte range `needed`, which is one group of rows. That group must
  // either be in the buffer already, or come next in the file.
  void Hold(const Part& part, Extent needed);

  std::span<const Part> rest_;
  const ReadSome& read_;
  uint64_t taken_ = 0;  // How many elements of rest_.front() have been consumed.
  // `held_` buffers whole groups of rows (see RowOrder) from the current `Part`. If a read returns more bytes than
  // `held_` needs, `after_held_` keeps the surplus.
  Bytes held_;
  Bytes after_held_;
  uint64_t held_offset_ = 0;
};

}  // namespace tensormount::pack
