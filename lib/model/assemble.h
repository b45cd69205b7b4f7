#pragma once

#include "model/model.h"

// A tensor from boxes of others, as a distributed checkpoint keeps it.
namespace tensormount {

// Boxes with the same number of dimensions, kept flat since there may be millions.
class Boxes {
 public:
  explicit Boxes(size_t dimensions = 0) : dimensions_(dimensions) {}

  size_t count() const { return count_; }
  std::span<const uint64_t> start(size_t index) const { return Half(2 * index); }
  std::span<const uint64_t> size(size_t index) const { return Half(2 * index + 1); }
  void Add(std::span<const uint64_t> start, std::span<const uint64_t> size);

 private:
  std::span<const uint64_t> Half(size_t number) const {
    return std::span(numbers_).subspan(number * dimensions_, dimensions_);
  }

  size_t dimensions_;
  size_t count_ = 0;
  std::vector<uint64_t> numbers_;
};

// How boxes fill a shape. Those with no elements do not count.
struct Arrangement {
  enum class Fit { kExact, kOutside, kGaps, kOverlaps };
  static Arrangement Of(const Shape& shape, const Boxes& boxes);

  Fit fit = Fit::kExact;
  std::vector<uint32_t> used;      // By their first elements.
  std::vector<uint32_t> replicas;  // Each is the very box that an earlier one is.
};

// Where the boxes' elements are. It is asked from any thread, and only for what is being read.
class BoxContents {
 public:
  virtual ~BoxContents() = default;
  // In C order.
  virtual SourcePtr Open(size_t box) const = 0;
  // The bytes that Open would parse, found without reading any.
  virtual SourcePtr Stored(size_t box) const { return Open(box); }
  // What else decides the result of Open.
  virtual std::string recipe() const { return ""; }
  // The least that any box is expected to have.
  virtual Integrity integrity() const = 0;
};

// Boxes that are open already.
std::shared_ptr<const BoxContents> ContentsOf(std::vector<SourcePtr> boxes);

// In C order, with `width` bytes for each element. `arrangement` must be exact.
SourcePtr Assemble(const Shape& shape, uint32_t width, const Boxes& boxes, const Arrangement& arrangement,
                   std::shared_ptr<const BoxContents> contents);

}  // namespace tensormount
