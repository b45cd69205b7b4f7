#pragma once

// Assembles a tensor from rectangular parts (boxes), as distributed checkpoints store it.

#include "model/model.h"

namespace tensormount {

// A list of boxes (rectangular parts of a tensor), all with the same number of dimensions. They are stored in one flat
// array, because there may be millions.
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

// Whether a list of boxes covers a shape exactly. Empty boxes are ignored.
struct Arrangement {
  enum class Fit { kExact, kOutside, kGaps, kOverlaps };
  static Arrangement Of(const Shape& shape, const Boxes& boxes);

  Fit fit = Fit::kExact;
  std::vector<uint32_t> used;      // Indices of the distinct boxes, sorted by start position.
  std::vector<uint32_t> replicas;  // Indices of boxes with the same start and size as an earlier box.
};

// Supplies the data of each box on demand. Any thread may call these methods.
class BoxContents {
 public:
  virtual ~BoxContents() = default;
  // The box's elements, in C order.
  virtual SourcePtr Open(size_t box) const = 0;
  // Returns one box (a rectangular part of the tensor) as the file stores it, which may be compressed or have a header.
  // Unlike Open, this must not read any data. The default suits subclasses whose Open reads nothing.
  virtual SourcePtr Stored(size_t box) const { return Open(box); }
  // Describes everything besides the stored bytes that affects the result of Open. It goes into the cache key.
  virtual std::string recipe() const { return ""; }
  // Returns the weakest kind of checksum among the boxes, as far as that is known without opening them.
  virtual Integrity integrity() const = 0;
};

// Wraps sources that are already open, one for each box.
std::shared_ptr<const BoxContents> ContentsOf(std::vector<SourcePtr> boxes);

// Returns the whole tensor in C order, with `width` bytes for each element. `arrangement.fit` must be kExact.
SourcePtr Assemble(const Shape& shape, uint32_t width, const Boxes& boxes, const Arrangement& arrangement,
                   std::shared_ptr<const BoxContents> contents);

}  // namespace tensormount
