#pragma once

// HDF5's fractal heap.

#include <map>

#include "formats/hdf5/file.h"

namespace tensormount::hdf5 {

// A group or dataset that has more than a few links or attributes stores them in a fractal heap.
class FractalHeap {
 public:
  // Reads all of the heap's blocks.
  FractalHeap(File& file, uint64_t address);

  // Returns the heap object with the heap ID `id`. `what` names the object in errors.
  Fields Get(Fields id, std::string_view what);

 private:
  Fields RequireBlockStart(Fields block, uint64_t heap_offset) const;
  void ReadDirectBlock(Extent extent, uint64_t heap_offset);
  void ReadIndirectBlock(uint64_t address, uint64_t rows, uint64_t heap_offset);
  void ReadHugeObjects(uint64_t tree);

  File& file_;
  uint64_t address_;
  bool has_checksums_ = false;
  // The heap's blocks form a table with `width_` blocks in each row. Blocks in the first two rows have `first_size_`
  // bytes, and the size doubles in each later row.
  uint64_t width_ = 0;
  uint64_t first_size_ = 0;
  // Blocks up to this size hold objects. A larger block is indirect: it holds another table of blocks.
  uint64_t largest_direct_size_ = 0;
  uint64_t offset_size_ = 0;
  uint64_t length_size_ = 0;
  std::map<uint64_t, Fields> blocks_;  // Keyed by offset in the heap.
  // Objects that are too large for a block are stored elsewhere in the file. This maps their IDs to their locations.
  std::map<uint64_t, Extent> huge_;
};

}  // namespace tensormount::hdf5
