#include "model/layout.h"

#include <numeric>

#include "base/once.h"
#include "model/box.h"
#include "source/block_source.h"
#include "source/compose.h"

namespace tensormount {
namespace {

constexpr uint64_t kBlockBytes = 4 * kMiB;
constexpr uint64_t kSlabBytes = 8 * kMiB;
constexpr uint64_t kShortestRun = 128;
constexpr uint64_t kMaxBytesInPageCache = 512 * kMiB;
constexpr uint64_t kLargestOverlappingView = 4 * kGiB;

// Serves a strided tensor in C order. Each output block is a rectangular part of the tensor, and is produced in one of
// three ways:
// 1. If the block's elements lie close together in the storage, they are gathered directly.
// 2. If they are far apart, as in a transposed matrix, they are read in contiguous runs. This requires that the runs
//    are long, and that the bytes between them will stay in memory for the next block.
// 3. In any other case, each block would have to read the whole storage. So the storage is read once, in large slabs,
//    and each slab is written to a temporary file in C order. A block then needs one run from each slab.
class GatheredSource final : public Filter<BlockSource> {
 public:
  GatheredSource(SourcePtr storage, uint64_t size, uint32_t width, Shape shape, Strides strides, Runtime& runtime,
                 CachePolicy policy)
      : Filter(std::move(storage), size, policy, runtime),
        width_(width),
        shape_(std::move(shape)),
        strides_(std::move(strides)),
        dense_(RowMajorStrides(shape_)),
        blocks_(shape_, dense_, kBlockBytes / width),
        slabs_(shape_, strides_, kSlabBytes / width) {}

  Key identity() const override {
    return identity_.Get([&] {
      KeyBuilder key;
      key.Add("gather").Add(input().identity()).Add(width_);
      for (size_t axis = 0; axis < shape_.size(); ++axis) key.Add(shape_[axis]).Add(strides_[axis]);
      return key.Finish();
    });
  }
  void VisitBacking(Extent /*extent*/, const BackingVisitor& visit) const override {
    input().VisitBacking({0, input().size()}, visit);
  }

 private:
  Block BlockAt(uint64_t offset) const override {
    Shape element(shape_.size());
    for (size_t axis = 0; axis < shape_.size(); ++axis) element[axis] = offset / width_ / dense_[axis] % shape_[axis];
    const uint64_t number = blocks_.NumberOf(element);
    return {number, BytesOf(blocks_.At(number), dense_)};
  }

  Bytes Decode(const Block& block, const ReadOptions& options) const override {
    if (size() > kLargestOverlappingView && size() / 4 > input().size()) {
      throw Error(kUnsupported, name(), "a tensor's strides overlap so much that rearranging it would fill the disk",
                  "save it contiguous");
    }
    const Box box = blocks_.At(block.number);
    if (IsWorthReadingInRuns(box)) return GatherRuns(box, options);
    if (BytesOf(box, strides_).size <= kSlabBytes) return GatherDirectly(box, options);
    staged_.Get([&] { return Stage(options); });
    Buffer out(block.extent.size);
    const Strides out_strides = RowMajorStrides(box.size);
    for (uint64_t number = 0; number < slabs_.count(); ++number) {
      const Box slab = slabs_.At(number);
      const Box common = box.Overlap(slab);
      if (Product(common.size) == 0) continue;
      const Strides slab_strides = RowMajorStrides(slab.size);
      const Bytes run = runtime().scratch.Get(SlabKey(number), BytesOf(common.Within(slab), slab_strides)).value();
      CopyElements(common.size, width_, run.data(), slab_strides,
                   out.data() + BytesOf(common.Within(box), out_strides).offset, out_strides);
    }
    return std::move(out).Share();
  }

  // Whether to read `box` one column at a time. That is possible only within a single transposed matrix, whose columns
  // are contiguous in the storage.
  bool IsWorthReadingInRuns(const Box& box) const {
    const size_t rows = shape_.size() - 2;
    const Extent reach = BytesOf(box, strides_);
    if (shape_.size() < 2 || strides_[rows] != 1 || Product(box.size) != box.size[rows] * box.size.back() ||
        box.size[rows] * width_ < kShortestRun || reach.size <= kSlabBytes) {
      return false;
    }
    bool is_decoded = false;
    input().VisitBlocks({reach.offset, 1}, [&](const BlockSource&, const Block&) { is_decoded = true; });
    return reach.size <= (is_decoded ? runtime().cache.memory_bytes() / 2 : kMaxBytesInPageCache);
  }

  Bytes GatherRuns(const Box& box, const ReadOptions& options) const {
    constexpr uint64_t kRunsAtOnce = 64;
    const uint64_t rows = box.size[shape_.size() - 2];
    const uint64_t columns = box.size.back();
    const uint64_t start = BytesOf(box, strides_).offset;
    Buffer out(rows * columns * width_);
    // Pad the runs, because runs that start a power of two apart would compete for the same CPU cache sets.
    const uint64_t pitch = rows + 16;
    const Buffer runs(kRunsAtOnce * pitch * width_);
    for (uint64_t first = 0; first < columns; first += kRunsAtOnce) {
      const uint64_t count = std::min(kRunsAtOnce, columns - first);
      for (uint64_t run = 0; run < count; ++run) {
        input().ReadInto(start + (first + run) * strides_.back() * width_,
                         runs.span().subspan(run * pitch * width_, rows * width_), options);
      }
      CopyElements(Shape{rows, count}, width_, runs.data(), Strides{1, pitch}, out.data() + first * width_,
                   Strides{columns, 1});
    }
    return std::move(out).Share();
  }

  bool Stage(const ReadOptions& options) const {
    ParallelFor(slabs_.count(), std::min(runtime().threads, 2U), [&](size_t number) {
      runtime().scratch.Put(SlabKey(number), GatherDirectly(slabs_.At(number), options).span());
    });
    return true;
  }

  Bytes GatherDirectly(const Box& box, const ReadOptions& options) const {
    const Bytes in = input().Read(BytesOf(box, strides_), options);
    Buffer out(Product(box.size).value() * width_);
    CopyElements(box.size, width_, in.data(), strides_, out.data(), RowMajorStrides(box.size));
    return std::move(out).Share();
  }

  // The byte range from the first element of `box` to its last.
  Extent BytesOf(const Box& box, const Strides& strides) const {
    const uint64_t first = std::inner_product(box.start.begin(), box.start.end(), strides.begin(), uint64_t{0});
    return {first * width_, ElementsSpanned(box.size, strides).value() * width_};
  }

  Key SlabKey(uint64_t number) const { return MakeKey("slab", identity(), number); }

  uint32_t width_;
  Shape shape_;
  Strides strides_;
  Strides dense_;
  Tiling blocks_;
  Tiling slabs_;
  Once<Key> identity_;
  Once<bool> staged_;
};

template <size_t kWidth>
void SwapWords(const uint8_t* in, size_t words, uint8_t* out) {
  for (size_t word = 0; word < words; ++word) {
    std::reverse_copy(in + word * kWidth, in + (word + 1) * kWidth, out + word * kWidth);
  }
}

}  // namespace

Strides RowMajorStrides(const Shape& shape) {
  Strides strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), uint64_t{1}, std::multiplies());
  return strides;
}

Strides ColumnMajorStrides(const Shape& shape) {
  Strides strides(shape.size());
  std::exclusive_scan(shape.begin(), shape.end(), strides.begin(), uint64_t{1}, std::multiplies());
  return strides;
}

CheckedSize ElementsSpanned(const Shape& shape, const Strides& strides) {
  if (Product(shape) == 0) return 0;
  CheckedSize span = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) span = Add(span, Multiply(shape[axis] - 1, strides[axis]));
  return span;
}

std::pair<Shape, Strides> Simplified(const Shape& shape, const Strides& strides) {
  Shape axes;
  Strides steps;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (!axes.empty() && Multiply(strides[axis], shape[axis]) == steps.back()) {
      axes.back() *= shape[axis];
      steps.back() = strides[axis];
    } else {
      axes.push_back(shape[axis]);
      steps.push_back(strides[axis]);
    }
  }
  return {axes, steps};
}

SourcePtr Gather(SourcePtr storage, uint32_t element_bytes, const Shape& shape, const Strides& strides,
                 Runtime& runtime, CachePolicy policy) {
  const CheckedSize size = Multiply(Product(shape), element_bytes);
  const CheckedSize span = Multiply(ElementsSpanned(shape, strides), element_bytes);
  if (!size || !span || *span > storage->size()) {
    throw Error(kMalformed, storage->name(), "a tensor of shape " + ShapeText(shape) + " reaches past its data",
                kExportAgain);
  }
  if (*size == 0) return Slice(std::move(storage), {});
  const auto [axes, steps] = Simplified(shape, strides);
  if (steps.empty() || steps == Strides{1}) return Slice(std::move(storage), {0, *size});
  return std::make_shared<GatheredSource>(std::move(storage), *size, element_bytes, axes, steps, runtime, policy);
}

SourcePtr FromBigEndian(SourcePtr data, const DType& dtype) {
  const uint32_t width = dtype.word_bytes();
  if (width == 1) return data;
  const auto swap = width == 2 ? SwapWords<2> : width == 4 ? SwapWords<4> : SwapWords<8>;
  return Convert(std::move(data), {"swap " + std::to_string(width), width, width, swap});
}

}  // namespace tensormount
