#include "model/box.h"

#include <numeric>

#include "base/numbers.h"

namespace tensormount {
namespace {

struct Axis {
  uint64_t size;
  uint64_t from_step;  // In bytes.
  uint64_t to_step;
};

constexpr uint64_t kSide = 16;

// Transposes a kSide x kSide square of 32-bit elements, in 4x4 pieces that fit vector registers.
void TransposeWords(const uint8_t* from, uint64_t from_step, uint8_t* to, uint64_t to_step) {
  using Four = uint32_t __attribute__((vector_size(16)));
  const auto interleaved = [](Four a, Four b) {
    return std::pair(__builtin_shufflevector(a, b, 0, 4, 1, 5), __builtin_shufflevector(a, b, 2, 6, 3, 7));
  };
  for (uint64_t row = 0; row < kSide; row += 4) {
#pragma GCC unroll 4
    for (uint64_t column = 0; column < kSide; column += 4) {
      const auto load = [&](uint64_t i) { return Load<Four>(from + (column + i) * from_step + 4 * row); };
      const auto store = [&](uint64_t i, Four four) { StoreAt<Four>(to + (row + i) * to_step + 4 * column, four); };
      const auto [even_low, even_high] = interleaved(load(0), load(2));
      const auto [odd_low, odd_high] = interleaved(load(1), load(3));
      store(0, interleaved(even_low, odd_low).first);
      store(1, interleaved(even_low, odd_low).second);
      store(2, interleaved(even_high, odd_high).first);
      store(3, interleaved(even_high, odd_high).second);
    }
  }
}

// Copies in small squares, so that a transposition makes full use of each cache line that it touches.
template <size_t kWidth>
void CopyPlane(Axis rows, Axis columns, const uint8_t* from, uint8_t* to) {
  const bool transposes_words = kWidth == 4 && rows.from_step == 4 && columns.to_step == 4;
  for (uint64_t top = 0; top < rows.size; top += kSide) {
    for (uint64_t left = 0; left < columns.size; left += kSide) {
      if (transposes_words && top + kSide <= rows.size && left + kSide <= columns.size) {
        TransposeWords(from + 4 * top + left * columns.from_step, columns.from_step, to + top * rows.to_step + 4 * left,
                       rows.to_step);
        continue;
      }
      for (uint64_t row = top; row < std::min(top + kSide, rows.size); ++row) {
        for (uint64_t column = left; column < std::min(left + kSide, columns.size); ++column) {
          std::memcpy(to + row * rows.to_step + column * columns.to_step,
                      from + row * rows.from_step + column * columns.from_step, kWidth);
        }
      }
    }
  }
}

void CopyAxes(std::span<const Axis> axes, uint32_t width, const uint8_t* from, uint8_t* to) {
  const Axis& outer = axes.front();
  if (axes.size() == 1) {
    std::memcpy(to, from, outer.size * width);
  } else if (axes.size() > 2 || (axes[1].from_step == width && axes[1].to_step == width)) {
    for (uint64_t i = 0; i < outer.size; ++i) {
      CopyAxes(axes.subspan(1), width, from + i * outer.from_step, to + i * outer.to_step);
    }
  } else {
    constexpr std::array kByWidth = {CopyPlane<1>, CopyPlane<2>, CopyPlane<4>, CopyPlane<8>, CopyPlane<16>};
    kByWidth.at(std::countr_zero(width))(outer, axes[1], from, to);
  }
}

}  // namespace

Box Box::Overlap(const Box& other) const {
  Box common = *this;
  for (size_t axis = 0; axis < start.size(); ++axis) {
    const Extent both = Extent{start[axis], size[axis]}.Overlap({other.start[axis], other.size[axis]});
    common.start[axis] = both.offset;
    common.size[axis] = both.size;
  }
  return common;
}

Box Box::Within(const Box& outer) const {
  Box moved = *this;
  std::ranges::transform(start, outer.start, moved.start.begin(), std::minus());
  return moved;
}

Tiling::Tiling(std::vector<uint64_t> shape, std::span<const uint64_t> strides, uint64_t limit)
    : shape_(std::move(shape)), tile_(shape_.size(), 1), numbering_(shape_.size()) {
  std::vector<size_t> axes(shape_.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, {}, [&](size_t axis) { return strides[axis]; });
  uint64_t held = 1;
  uint64_t reach = 1;
  bool whole_so_far = true;
  for (const size_t axis : axes) {
    if (whole_so_far) {
      const uint64_t by_reach = strides[axis] == 0 ? limit : 1 + (limit - reach) / strides[axis];
      tile_[axis] = std::min({shape_[axis], limit / held, by_reach});
      held *= tile_[axis];
      reach += (tile_[axis] - 1) * strides[axis];
      whole_so_far = tile_[axis] == shape_[axis];
    }
    numbering_[axis] = count_;
    count_ *= DivideUp(shape_[axis], tile_[axis]);
  }
}

Box Tiling::At(uint64_t number) const {
  Box box{shape_, shape_};
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    box.start[axis] = number / numbering_[axis] % DivideUp(shape_[axis], tile_[axis]) * tile_[axis];
    box.size[axis] = std::min(tile_[axis], shape_[axis] - box.start[axis]);
  }
  return box;
}

uint64_t Tiling::NumberOf(std::span<const uint64_t> element) const {
  uint64_t number = 0;
  for (size_t axis = 0; axis < shape_.size(); ++axis) number += element[axis] / tile_[axis] * numbering_[axis];
  return number;
}

void CopyElements(std::span<const uint64_t> size, uint32_t width, const uint8_t* from,
                  std::span<const uint64_t> from_strides, uint8_t* to, std::span<const uint64_t> to_strides) {
  std::vector<Axis> axes = {{1, 0, 0}};  // A dummy axis, so that there are always at least two.
  for (size_t axis = 0; axis < size.size(); ++axis) {
    axes.push_back({size[axis], from_strides[axis] * width, to_strides[axis] * width});
  }
  // Sort the axes by decreasing input stride, except for the last axis, which has the smallest output stride. The two
  // innermost loops then take small steps through both the input and the output.
  std::ranges::stable_sort(axes.begin() + 1, axes.end() - 1, std::greater(), &Axis::from_step);
  CopyAxes(axes, width, from, to);
}

}  // namespace tensormount
