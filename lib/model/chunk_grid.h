#pragma once

#include "model/assemble.h"

namespace tensormount {

// A shape cut into cells of one size, numbered in C order. Those at the far edges may reach past the shape.
class ChunkGrid {
 public:
  // The shape's count of elements must not overflow. `cell` has its rank, and no side of 0.
  ChunkGrid(Shape shape, Shape cell);

  uint64_t count() const { return count_; }
  // A position counts cells along each axis.
  Shape PositionOf(uint64_t number) const;
  // None if it is outside the grid.
  std::optional<uint64_t> NumberOf(const Shape& position) const;
  bool StartsWithin(const Shape& position, const Shape& bounds) const;

  // These are of the part of a cell that lies within the shape.
  Shape SidesAt(const Shape& position) const;
  void AddBox(const Shape& position, Boxes& boxes) const;

 private:
  Shape shape_;
  Shape cell_;
  Shape counts_;
  uint64_t count_ = 0;
};

}  // namespace tensormount
