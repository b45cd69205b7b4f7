#include "formats/hdf5/chunks.h"

#include "base/text.h"
#include "model/box.h"
#include "model/chunk_grid.h"
#include "model/layout.h"
#include "source/block_source.h"
#include "source/compose.h"

namespace tensormount::hdf5 {
namespace {

// What all chunks of a dataset have in common.
struct ChunkSettings {
  uint64_t BytesOf(const Shape& sides) const { return Multiply(Product(sides), width).value(); }

  std::string what;
  Shape shape;
  uint32_t width = 0;
  // True if decoded chunks are kept in the runtime's scratch file. A chunk can only be decoded whole, and a sequential
  // read of the dataset alternates between several chunks. If those did not all fit in the memory cache, each would be
  // decoded many times.
  bool uses_scratch = false;
  mutable Mutex filling_scratch;
};

// Decodes a chunk that went through HDF5 filters, such as compression. A chunk at the edge of the dataset is cropped to
// the dataset's shape.
class FilteredChunk final : public Filter<BlockSource> {
 public:
  FilteredChunk(SourcePtr stored, Pipeline pipeline, Shape sides, std::shared_ptr<const ChunkSettings> settings,
                Runtime& runtime)
      : Filter(std::move(stored), settings->BytesOf(sides),
               settings->uses_scratch ? CachePolicy::kMemoryOnly : CachePolicy::kAlways, runtime),
        pipeline_(std::move(pipeline)),
        sides_(std::move(sides)),
        settings_(std::move(settings)) {}

  Key identity() const override {
    return identity_.Get([&] {
      return MakeKey("hdf5 chunk", input().identity(), pipeline_.Recipe(), ShapeText(settings_->shape),
                     ShapeText(sides_), size(), settings_->uses_scratch, runtime().verify);
    });
  }
  Integrity integrity() const override {
    const bool is_checked = pipeline_.has_checksum() && runtime().verify;
    return std::max(is_checked ? Integrity::kFletcher32 : Integrity::kNone, input().integrity());
  }

 private:
  Block BlockAt(uint64_t offset) const override {
    return FixedBlockAt(offset, settings_->uses_scratch ? 64 * kKiB : size());
  }

  Bytes Decode(const Block& block, const ReadOptions& options) const override {
    if (!settings_->uses_scratch) return DecodeWhole(options);
    const Key& key = scratch_key_.Get([&] {
      // The decoded chunk may already be in the scratch file, since several FilteredChunk objects can share a chunk.
      const Lock lock(settings_->filling_scratch);
      if (!runtime().scratch.Get(identity(), {})) runtime().scratch.Put(identity(), DecodeWhole(options).span());
      return identity();
    });
    return runtime().scratch.Get(key, block.extent).value();
  }

  Bytes DecodeWhole(const ReadOptions& options) const {
    Bytes whole =
        pipeline_.Undo(input(), settings_->BytesOf(settings_->shape), settings_->what, runtime().verify, options);
    if (whole.size() == size()) return whole;
    Buffer part(size());
    CopyElements(sides_, settings_->width, whole.data(), RowMajorStrides(settings_->shape), part.data(),
                 RowMajorStrides(sides_));
    return std::move(part).Share();
  }

  const Pipeline pipeline_;
  const Shape sides_;
  const std::shared_ptr<const ChunkSettings> settings_;
  Once<Key> identity_;
  Once<Key> scratch_key_;
};

// Returns the total size of the chunks that a sequential read of the dataset needs at the same time. For example, in a
// 2-D dataset with 100x100 chunks, each of the first 100 rows crosses the same chunks. The result is then the size of
// those 100 rows.
uint64_t BytesInUseTogether(const Shape& shape, const Shape& chunk_shape, uint32_t width) {
  uint64_t bytes = width;
  bool spans_rows = false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const uint64_t side = std::min(shape[axis], chunk_shape[axis]);
    bytes *= spans_rows ? shape[axis] : side;
    spans_rows |= side > 1;
  }
  return bytes;
}

class ChunkContents final : public BoxContents {
 public:
  ChunkContents(ChunkedDataset dataset, Runtime& runtime)
      : dataset_(std::move(dataset)),
        grid_(dataset_.shape, dataset_.chunk_shape),
        runtime_(runtime.shared_from_this()) {
    settings_->what = "a chunk of " + Quoted(dataset_.name);
    settings_->shape = dataset_.chunk_shape;
    settings_->width = dataset_.fill_value.size();
    settings_->uses_scratch =
        BytesInUseTogether(dataset_.shape, dataset_.chunk_shape, settings_->width) > runtime.cache.memory_bytes() / 4;
  }

  const ChunkGrid& grid() const { return grid_; }

  SourcePtr Open(size_t box) const override {
    const StoredChunk& chunk = dataset_.chunks[box];
    const Shape sides = grid_.SidesAt(grid_.PositionOf(box));
    if (chunk.extent.size == 0)
      return Filled(dataset_.fill_value, Product(sides).value(), dataset_.file->name(), *runtime_);
    SourcePtr stored = Slice(dataset_.file, chunk.extent);
    Pipeline pipeline = PipelineOf(box);
    // An unfiltered chunk of the wrong size falls through to FilteredChunk, which reports it as damaged when it is
    // read.
    if (pipeline.empty() && stored->size() == settings_->BytesOf(dataset_.chunk_shape))
      return Gather(std::move(stored), settings_->width, sides, RowMajorStrides(dataset_.chunk_shape), *runtime_);
    return std::make_shared<FilteredChunk>(std::move(stored), std::move(pipeline), sides, settings_, *runtime_);
  }

  Integrity integrity() const override {
    bool is_checked = runtime_->verify;
    for (size_t box = 0; is_checked && box < dataset_.chunks.size(); ++box)
      is_checked = dataset_.chunks[box].extent.size > 0 && PipelineOf(box).has_checksum();
    return std::max(is_checked ? Integrity::kFletcher32 : Integrity::kNone, dataset_.file->integrity());
  }

 private:
  Pipeline PipelineOf(size_t box) const {
    if (!dataset_.filters_edge_chunks && grid_.SidesAt(grid_.PositionOf(box)) != dataset_.chunk_shape)
      return Pipeline();
    return dataset_.pipeline.Without(dataset_.chunks[box].skipped_filters);
  }

  const ChunkedDataset dataset_;
  const ChunkGrid grid_;
  const std::shared_ptr<ChunkSettings> settings_ = std::make_shared<ChunkSettings>();
  const RuntimePtr runtime_;
};

}  // namespace

SourcePtr Filled(const std::string& element, uint64_t count, const std::string& file_name, Runtime& runtime) {
  return Gather(Literal(element, file_name), element.size(), {count}, {0}, runtime);
}

SourcePtr JoinChunks(ChunkedDataset dataset, Runtime& runtime) {
  const Shape shape = dataset.shape;
  const uint32_t width = dataset.fill_value.size();
  const auto contents = std::make_shared<ChunkContents>(std::move(dataset), runtime);
  const ChunkGrid& grid = contents->grid();
  if (grid.count() == 1) return contents->Open(0);
  Boxes boxes(shape.size());
  // Skip the sorting and the coverage check of Arrangement::Of. The cells of a grid are already sorted, and cover the
  // shape exactly.
  Arrangement arrangement;
  for (uint32_t number = 0; number < grid.count(); ++number) {
    grid.AddBox(grid.PositionOf(number), boxes);
    arrangement.used.push_back(number);
  }
  return Assemble(shape, width, boxes, arrangement, contents);
}

}  // namespace tensormount::hdf5
