#pragma once

#include <functional>

#include "base/bytes.h"
#include "pack/codec/element_types.h"

// The elements that a predicted chunk is guessed from: runs of other files, of any type, perhaps with their rows in
// another order.
namespace tensormount::pack {

// Rows come in groups of `ways * rows_per_way`. A group is cut into `ways` runs, which take turns to give a row.
struct RowOrder {
  uint64_t rows_per_group() const { return uint64_t{ways} * rows_per_way; }
  uint64_t elements_per_group() const { return rows_per_group() * row; }
  // Where the element at `position` of the reordered rows is stored.
  uint64_t StoredAt(uint64_t position) const;

  uint32_t row = 1;  // In elements, and a whole number of blocks.
  uint16_t ways = 1;
  uint16_t rows_per_way = 1;
};

// As it is in the file.
struct Part {
  // The whole groups of rows that it needs.
  Extent extent() const;
  bool is_valid() const;

  uint64_t offset = 0;
  uint32_t file = 0;
  uint32_t skip = 0;  // Elements to pass over, once the rows have been reordered.
  uint32_t count = 0;
  RowOrder order;
  ElementType type = ElementType::Zero;  // Zero stands for `count` zeros, and refers to no file.
  std::array<uint8_t, 3> padding{};
};

// Returns the start of `extent` of a file: as much of it as is convenient, but not nothing.
using ReadSome = std::function<Bytes(uint32_t file, Extent extent)>;

// Hands out the elements of valid parts in order, holding little of them at a time.
class PartReader {
 public:
  PartReader(std::span<const Part> parts, const ReadSome& read) : rest_(parts), read_(read) {}

  // The first is for parts that hold numbers, and the second for parts of bytes.
  void ReadValues(std::span<float> out);
  void ReadBytes(MutableByteSpan out);

 private:
  // Elements that are stored side by side: `count` of them, from number `first` of those in `blocks`.
  struct Run {
    ElementType type;
    const uint8_t* blocks;
    uint64_t first;
    uint64_t count;
  };

  Run NextRun(uint64_t most);
  // Makes `held_` have `needed`, which is a group that it has or the one after those.
  void Hold(const Part& part, Extent needed);

  std::span<const Part> rest_;
  const ReadSome& read_;
  uint64_t taken_ = 0;  // Of the first of `rest_`.
  // Whole groups of that part, and the bytes that were read after them.
  Bytes held_;
  Bytes after_held_;
  uint64_t held_offset_ = 0;
};

}  // namespace tensormount::pack
