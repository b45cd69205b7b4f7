#pragma once

// Reads the source elements that a chunk is predicted from. Each "part" is a run of elements in some file, of any type,
// possibly with its rows permuted.

#include <functional>

#include "base/bytes.h"
#include "pack/codec/element_types.h"

namespace tensormount::pack {

// A permutation of rows. Each group of `ways * rows_per_way` rows is cut into `ways` runs, which are then interleaved.
struct RowOrder {
  uint64_t rows_per_group() const { return uint64_t{ways} * rows_per_way; }
  uint64_t elements_per_group() const { return rows_per_group() * row; }
  // Maps an element's index in the permuted order to its index in storage.
  uint64_t StoredAt(uint64_t position) const;

  uint32_t row = 1;  // The row length in elements. It is a whole number of quantisation blocks.
  uint16_t ways = 1;
  uint16_t rows_per_way = 1;
};

// One run of source elements, in the manifest's on-disk layout.
struct Part {
  // The byte range that this part reads in its file, rounded to whole groups of rows.
  Extent extent() const;
  bool is_valid() const;

  uint64_t offset = 0;
  uint32_t file = 0;
  uint32_t skip = 0;  // The number of leading elements to skip, after the rows have been permuted.
  uint32_t count = 0;
  RowOrder order;
  ElementType type = ElementType::Zero;  // Zero stands for `count` zeros, and refers to no file.
  std::array<uint8_t, 3> padding{};
};

// Returns a non-empty prefix of `extent` of a file. The callee chooses how long the prefix is.
using ReadSome = std::function<Bytes(uint32_t file, Extent extent)>;

// Streams the elements of a list of parts in order, buffering only a little at a time. The parts must be valid.
class PartReader {
 public:
  PartReader(std::span<const Part> parts, const ReadSome& read) : rest_(parts), read_(read) {}

  // ReadValues is for parts of numeric types, and ReadBytes is for parts of type Byte.
  void ReadValues(std::span<float> out);
  void ReadBytes(MutableByteSpan out);

 private:
  // `count` contiguous elements, starting at element index `first` in `blocks`.
  struct Run {
    ElementType type;
    const uint8_t* blocks;
    uint64_t first;
    uint64_t count;
  };

  Run NextRun(uint64_t most);
  // Ensures that `held_` contains `needed`, a group of rows that is either already held or the next one in the file.
  void Hold(const Part& part, Extent needed);

  std::span<const Part> rest_;
  const ReadSome& read_;
  uint64_t taken_ = 0;  // How many elements of rest_.front() have been consumed.
  // Buffered whole groups of rows from the current part, and the bytes that were read beyond them.
  Bytes held_;
  Bytes after_held_;
  uint64_t held_offset_ = 0;
};

}  // namespace tensormount::pack
