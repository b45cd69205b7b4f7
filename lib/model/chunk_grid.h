#pragma once

// Index arithmetic for arrays that are stored as a regular grid of chunks.

#include "model/assemble.h"

namespace tensormount {

// A shape cut into equal cells, numbered in C order. Cells at the far edges may extend past the shape.
class ChunkGrid {
 public:
  // The shape's element count must not overflow. `cell` must have the same rank as `shape`, and no dimension of 0.
  ChunkGrid(Shape shape, Shape cell);

  uint64_t count() const { return count_; }
  // Returns the position of cell `number` in the grid, as the cell's index along each axis.
  Shape PositionOf(uint64_t number) const;
  // Returns nullopt if the position is outside the grid.
  std::optional<uint64_t> NumberOf(const Shape& position) const;
  bool StartsWithin(const Shape& position, const Shape& bounds) const;

  // SidesAt returns the size of the cell at `position`, and AddBox appends that cell to `boxes`. Both clip the cell to
  // the array's shape.
  Shape SidesAt(const Shape& position) const;
  void AddBox(const Shape& position, Boxes& boxes) const;

 private:
  Shape shape_;
  Shape cell_;
  Shape counts_;
  uint64_t count_ = 0;
};

}  // namespace tensormount
