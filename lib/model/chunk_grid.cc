#include "model/chunk_grid.h"

namespace tensormount {

ChunkGrid::ChunkGrid(Shape shape, Shape cell) : shape_(std::move(shape)), cell_(std::move(cell)) {
  for (size_t axis = 0; axis < shape_.size(); ++axis) counts_.push_back(DivideUp(shape_[axis], cell_[axis]));
  count_ = Product(counts_).value();
}

Shape ChunkGrid::PositionOf(uint64_t number) const {
  Shape position(counts_.size());
  for (size_t axis = counts_.size(); axis-- > 0; number /= counts_[axis]) position[axis] = number % counts_[axis];
  return position;
}

std::optional<uint64_t> ChunkGrid::NumberOf(const Shape& position) const {
  uint64_t number = 0;
  for (size_t axis = 0; axis < counts_.size(); ++axis) {
    if (position[axis] >= counts_[axis]) return std::nullopt;
    number = number * counts_[axis] + position[axis];
  }
  return number;
}

bool ChunkGrid::StartsWithin(const Shape& position, const Shape& bounds) const {
  for (size_t axis = 0; axis < position.size(); ++axis) {
    if (position[axis] * cell_[axis] >= bounds[axis]) return false;
  }
  return true;
}

Shape ChunkGrid::SidesAt(const Shape& position) const {
  Shape sides(position.size());
  for (size_t axis = 0; axis < position.size(); ++axis)
    sides[axis] = std::min(cell_[axis], shape_[axis] - position[axis] * cell_[axis]);
  return sides;
}

void ChunkGrid::AddBox(const Shape& position, Boxes& boxes) const {
  Shape start(position.size());
  for (size_t axis = 0; axis < position.size(); ++axis) start[axis] = position[axis] * cell_[axis];
  boxes.Add(start, SidesAt(position));
}

}  // namespace tensormount
