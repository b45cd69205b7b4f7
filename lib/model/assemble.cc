#include "model/assemble.h"

#include <map>
#include <random>

#include "base/once.h"
#include "model/layout.h"
#include "source/compose.h"

namespace tensormount {
namespace {

using Counts = std::span<const uint64_t>;

bool IsEmpty(Counts size) { return std::ranges::count(size, 0) > 0; }

// Helps to test whether boxes cover every element of a tensor exactly once, without comparing every pair of boxes.
// Adding up ordinary volumes is not enough, because an overlap could cancel out a gap. So each coordinate is replaced
// by a random hash, and volumes are computed from the hashes modulo a prime. If there is any gap or overlap, the boxes'
// volumes then almost certainly do not add up to the tensor's volume.
class RandomVolume {
 public:
  static constexpr uint64_t kPrime = (uint64_t{1} << 61) - 1;

  static uint64_t Of(Counts start, Counts size) {
    uint64_t volume = 1;
    for (size_t axis = 0; axis < size.size(); ++axis) {
      const uint64_t length = At(axis, start[axis] + size[axis]) + kPrime - At(axis, start[axis]);
      volume = static_cast<uint64_t>(static_cast<__uint128_t>(volume) * length % kPrime);
    }
    return volume;
  }

 private:
  static uint64_t At(size_t axis, uint64_t position) {
    static const uint64_t kSeed = std::random_device()();
    const std::array<uint64_t, 2> key = {axis, position};
    return FastHash({reinterpret_cast<const uint8_t*>(key.data()), sizeof key}, kSeed) % kPrime;
  }
};

class OpenContents final : public BoxContents {
 public:
  explicit OpenContents(std::vector<SourcePtr> boxes) : boxes_(std::move(boxes)) {}
  SourcePtr Open(size_t box) const override { return boxes_[box]; }
  Integrity integrity() const override {
    Integrity least = Integrity::kSha256;
    for (const SourcePtr& box : boxes_) least = box->size() > 0 ? std::min(least, box->integrity()) : least;
    return least;
  }

 private:
  std::vector<SourcePtr> boxes_;
};

// A tensor that is assembled from boxes (rectangular parts). The tensor and the boxes are all in C order, so a
// contiguous range of the tensor overlaps each box in one contiguous range of that box's bytes. A read therefore takes
// one range from each box that it touches, and nothing needs caching. This class treats the bytes of an element as one
// more axis.
class AssembledSource final : public Source {
 public:
  AssembledSource(uint64_t size, Shape shape, uint32_t width, const Boxes& boxes, std::vector<uint32_t> used,
                  std::shared_ptr<const BoxContents> contents)
      : Source(size),
        shape_(std::move(shape)),
        boxes_(shape_.size() + 1),
        numbers_(std::move(used)),
        contents_(std::move(contents)),
        integrity_(contents_->integrity()) {
    shape_.push_back(width);
    strides_ = RowMajorStrides(shape_);
    Shape start(shape_.size());
    Shape sides = shape_;
    for (const uint32_t number : numbers_) {
      std::ranges::copy(boxes.start(number), start.begin());
      std::ranges::copy(boxes.size(number), sides.begin());
      boxes_.Add(start, sides);
      const size_t box = max_ends_.size();
      max_ends_.push_back(std::max(box == 0 ? 0 : max_ends_.back(), OffsetOf(box, BytesOf(box) - 1) + 1));
      are_boxes_contiguous_ &= RunOf(box) == BytesOf(box);
    }
  }

  std::string name() const override { return contents_->Stored(numbers_.front())->name(); }
  Integrity integrity() const override { return integrity_; }
  Key identity() const override {
    return identity_.Get([&] {
      KeyBuilder key;
      key.Add("assemble").Add(contents_->recipe()).Add(shape_.size());
      for (size_t box = 0; box < boxes_.count(); ++box) {
        for (size_t axis = 0; axis < shape_.size(); ++axis)
          key.Add(boxes_.start(box)[axis]).Add(boxes_.size(box)[axis]);
        key.Add(contents_->Stored(numbers_[box])->identity());
      }
      return key.Finish();
    });
  }

  // Read-ahead calls this function, so the function must not wait for a box (a rectangular part of the tensor) to be
  // opened. For an unopened box, assume that the elements begin near the start of the box's stored bytes.
  void VisitBlocks(Extent extent, const BlockVisitor& visit) const override {
    ForEachBox(extent, [&](size_t box, Extent part) {
      if (const SourcePtr opened = IfOpen(box)) return opened->VisitBlocks(part, visit);
      const SourcePtr stored = contents_->Stored(numbers_[box]);
      const Extent likely = part.Overlap({0, stored->size()});
      if (likely.size > 0) stored->VisitBlocks(likely, visit);
    });
  }

  void VisitBacking(Extent extent, const BackingVisitor& visit) const override {
    ForEachBox(extent, [&](size_t box, Extent part) {
      try {
        Opened(box)->VisitBacking(part, visit);
      } catch (const Error& failure) {
        failure.RethrowUnless(kBadContent);
        // The box is unreadable. Name this source as the origin of the bytes, and let a later read report the error.
        visit(*this, extent);
      }
    });
  }

 private:
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const override {
    if (are_boxes_contiguous_)
      return ForEachBox(extent, [&](size_t box, Extent part) { ReadBox(box, part, out, options); });
    Buffer joined(extent.size);
    Pieces pieces;
    ForEachBox(extent, [&](size_t box, Extent part) {
      pieces.clear();
      ReadBox(box, part, pieces, options);
      const uint64_t run = RunOf(box);
      for (uint64_t at = part.offset; const Bytes& piece : pieces) {
        for (ByteSpan left = piece.span(); !left.empty();) {
          const size_t count = std::min<uint64_t>(left.size(), run - at % run);
          std::memcpy(joined.data() + OffsetOf(box, at) - extent.offset, left.data(), count);
          left = left.subspan(count);
          at += count;
        }
      }
    });
    out.push_back(std::move(joined).Share());
  }

  // If a box is damaged and the caller accepts damage, only that box is replaced by zeros.
  void ReadBox(size_t box, Extent part, Pieces& out, const ReadOptions& options) const try {
    Opened(box)->Read(part, out, options);
  } catch (const Error& damage) {
    damage.RethrowUnless(kDamage);
    if (!options.on_damage) throw;
    options.on_damage(damage, part.size);
    Zeros(part.size)->Read({0, part.size}, out);
  }

  // Calls `visit` for each box that overlaps `extent`, with the overlap as a range of the box's own bytes.
  void ForEachBox(Extent extent, const std::function<void(size_t, Extent)>& visit) const {
    size_t box = std::ranges::upper_bound(max_ends_, extent.offset) - max_ends_.begin();
    for (; box < boxes_.count() && OffsetOf(box, 0) < extent.end(); ++box) {
      const uint64_t first = BytesBefore(box, extent.offset);
      if (const uint64_t end = BytesBefore(box, extent.end()); end > first) visit(box, {first, end - first});
    }
  }

  uint64_t BytesOf(size_t box) const { return Product(boxes_.size(box)).value(); }

  // A box's bytes appear in the assembled tensor as contiguous runs of equal length. Returns that length.
  uint64_t RunOf(size_t box) const {
    uint64_t run = 1;
    for (size_t axis = shape_.size(); axis-- > 0;) {
      run *= boxes_.size(box)[axis];
      if (boxes_.size(box)[axis] != shape_[axis]) break;
    }
    return run;
  }

  // Returns the offset in the assembled tensor of byte number `byte` of the box.
  uint64_t OffsetOf(size_t box, uint64_t byte) const {
    uint64_t offset = 0;
    for (size_t axis = shape_.size(); axis-- > 0; byte /= boxes_.size(box)[axis]) {
      offset += (boxes_.start(box)[axis] + byte % boxes_.size(box)[axis]) * strides_[axis];
    }
    return offset;
  }

  uint64_t BytesBefore(size_t box, uint64_t offset) const {
    uint64_t before = 0;
    uint64_t inner = BytesOf(box);
    for (size_t axis = 0; axis < shape_.size(); offset %= strides_[axis++]) {
      const Extent side{boxes_.start(box)[axis], boxes_.size(box)[axis]};
      const uint64_t position = offset / strides_[axis];
      inner /= side.size;
      before += (std::clamp(position, side.offset, side.end()) - side.offset) * inner;
      if (position < side.offset || position >= side.end()) break;
    }
    return before;
  }

  struct Slot {
    Once<SourcePtr> opening;
    // Null until the box is open, and then a copy of the value in `opening`. IfOpen reads this copy, because reading
    // `opening` would block while another thread opens the box.
    SourcePtr opened;
  };

  SourcePtr IfOpen(size_t box) const {
    const Lock lock(mutex_);
    const auto slot = slots_.find(box);
    return slot == slots_.end() ? nullptr : slot->second.opened;
  }

  Slot& SlotOf(size_t box) const {
    const Lock lock(mutex_);
    return slots_[box];
  }

  SourcePtr Opened(size_t box) const {
    Slot& slot = SlotOf(box);
    return slot.opening.Get([&] {
      const SourcePtr opened = contents_->Open(numbers_[box]);
      if (opened->size() != BytesOf(box))
        throw Error(kCorrupt, opened->name(), "a part of a tensor has the wrong size", kFetchAgain);
      const Lock lock(mutex_);
      integrity_ = std::min(integrity_.load(), opened->integrity());
      slot.opened = opened;
      return slot.opened;
    });
  }

  Shape shape_;
  Strides strides_;
  Boxes boxes_;
  std::vector<uint32_t> numbers_;   // The index of each box in `contents_`.
  std::vector<uint64_t> max_ends_;  // Entry i is the highest offset in the tensor at which any of boxes 0 to i ends.
  bool are_boxes_contiguous_ = true;
  std::shared_ptr<const BoxContents> contents_;
  // The weakest checksum kind among the boxes. It starts as the expected kind, and is lowered if an opened box turns
  // out to have a weaker checksum.
  mutable std::atomic<Integrity> integrity_;
  Once<Key> identity_;
  mutable Mutex mutex_;
  mutable std::map<size_t, Slot> slots_ GUARDED_BY(mutex_);
};

}  // namespace

void Boxes::Add(Counts start, Counts size) {
  if (start.size() != dimensions_ || size.size() != dimensions_) throw std::logic_error("a box has the wrong rank");
  for (const Counts half : {start, size}) numbers_.insert(numbers_.end(), half.begin(), half.end());
  ++count_;
}

Arrangement Arrangement::Of(const Shape& shape, const Boxes& boxes) {
  std::vector<uint32_t> order;
  for (uint32_t box = 0; box < boxes.count(); ++box) {
    if (IsEmpty(boxes.size(box))) continue;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!Extent{boxes.start(box)[axis], boxes.size(box)[axis]}.FitsIn(shape[axis])) return {Fit::kOutside};
    }
    order.push_back(box);
  }
  std::ranges::stable_sort(order, std::ranges::lexicographical_compare, [&](uint32_t box) { return boxes.start(box); });

  Arrangement arrangement;
  CheckedSize elements = 0;
  uint64_t volume = 0;
  for (const uint32_t box : order) {
    if (!arrangement.used.empty() && std::ranges::equal(boxes.start(box), boxes.start(arrangement.used.back())) &&
        std::ranges::equal(boxes.size(box), boxes.size(arrangement.used.back()))) {
      arrangement.replicas.push_back(box);
      continue;
    }
    arrangement.used.push_back(box);
    elements = Add(elements, Product(boxes.size(box)));
    volume = (volume + RandomVolume::Of(boxes.start(box), boxes.size(box))) % RandomVolume::kPrime;
  }
  if (elements != Product(shape) || volume != RandomVolume::Of(Shape(shape.size()), shape)) {
    arrangement.fit = elements && elements < Product(shape) ? Fit::kGaps : Fit::kOverlaps;
  }
  return arrangement;
}

std::shared_ptr<const BoxContents> ContentsOf(std::vector<SourcePtr> boxes) {
  return std::make_shared<OpenContents>(std::move(boxes));
}

SourcePtr Assemble(const Shape& shape, uint32_t width, const Boxes& boxes, const Arrangement& arrangement,
                   std::shared_ptr<const BoxContents> contents) {
  if (arrangement.fit != Arrangement::Fit::kExact) throw std::logic_error("boxes do not fill their tensor");
  if (arrangement.used.empty()) return Zeros(0);
  return std::make_shared<AssembledSource>(Multiply(Product(shape), width).value(), shape, width, boxes,
                                           arrangement.used, std::move(contents));
}

}  // namespace tensormount
