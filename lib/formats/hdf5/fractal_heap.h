#pragma once

// HDF5's fractal heap.

#include <map>

#include "formats/hdf5/file.h"

namespace tensormount::hdf5 {

// An object stores its links or its attributes in a fractal heap once it has more than a few.
class FractalHeap {
 public:
  // Reads all of the heap's blocks.
  FractalHeap(File& file, uint64_t address);

  // The object that `id` stands for. `what` names it in an error.
  Fields Get(Fields id, std::string_view what);

 private:
  Fields RequireBlockStart(Fields block, uint64_t heap_offset) const;
  void ReadDirectBlock(Extent extent, uint64_t heap_offset);
  void ReadIndirectBlock(uint64_t address, uint64_t rows, uint64_t heap_offset);
  void ReadHugeObjects(uint64_t tree);

  File& file_;
  uint64_t address_;
  bool has_checksums_ = false;
  // Blocks are arranged in rows of `width_`. Blocks in the first two rows have `first_size_` bytes, and each later row
  // doubles the size.
  uint64_t width_ = 0;
  uint64_t first_size_ = 0;
  uint64_t largest_direct_size_ = 0;  // A larger block is an indirect block, with rows of its own.
  uint64_t offset_size_ = 0;
  uint64_t length_size_ = 0;
  std::map<uint64_t, Fields> blocks_;  // Keyed by offset in the heap.
  std::map<uint64_t, Extent> huge_;    // Objects that are too large for a block, by their numbers.
};

}  // namespace tensormount::hdf5
