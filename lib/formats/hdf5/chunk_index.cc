#include "formats/hdf5/chunk_index.h"

#include <numeric>

#include "formats/hdf5/arrays.h"
#include "formats/hdf5/btrees.h"
#include "model/chunk_grid.h"

namespace tensormount::hdf5 {
namespace {

class ChunkIndexReader {
 public:
  ChunkIndexReader(File& file, const Layout& layout, const Dataspace& space, bool has_filters)
      : file_(file),
        layout_(layout),
        space_(space),
        has_filters_(has_filters),
        grid_(space.shape, layout.chunk_shape),
        chunks_(grid_.count()) {}

  std::vector<StoredChunk> Read() && {
    using enum Layout::Index;
    if (!layout_.address) return std::move(chunks_);
    const uint64_t address = *layout_.address;
    if (layout_.index == kOldTree) ReadOldTree(address);
    if (layout_.index == kSingleChunk) ReadSingleChunk(address);
    if (layout_.index == kImplicit) ReadImplicit(address);
    if (layout_.index == kFixedArray) ForEachInFixedArray(file_, address, ArrayVisitor());
    if (layout_.index == kExtensibleArray) ForEachInExtensibleArray(file_, address, ArrayVisitor());
    if (layout_.index == kTree) ReadTree(address);
    return std::move(chunks_);
  }

 private:
  void Require(bool holds) const {
    if (holds) return;
    throw FormatError(file_.source()->name(), layout_.address.value_or(0),
                      "a dataset's chunks do not fit its shape or the file", kFetchAgain);
  }

  void Add(const Shape& position, const StoredChunk& chunk) {
    const std::optional<uint64_t> number = grid_.NumberOf(position);
    // Ignore a chunk that lies outside the shape of a resizable dataset, since a writer may have been extending the
    // dataset. In a fixed-size dataset, such a chunk is an error.
    Require(number || space_.shape != space_.largest);
    if (!number) return;
    Require(chunks_[*number].extent.size == 0 && chunk.extent.size > 0 && chunk.extent.FitsIn(file_.source()->size()));
    chunks_[*number] = chunk;
  }

  void ReadOldTree(uint64_t root) {
    ForEachChild(file_, root, OldTree::kOfChunks, 8 + 8 * (rank_ + 1), [&](Fields key, uint64_t address) {
      const StoredChunk chunk{{address, key.U32()}, key.U32()};
      Shape position;
      for (const uint64_t side : layout_.chunk_shape) {
        const uint64_t start = key.Number(8);
        Require(start % side == 0);
        position.push_back(start / side);
      }
      Add(position, chunk);
    });
  }

  void ReadSingleChunk(uint64_t address) {
    Require(chunks_.size() == 1);
    Add(Shape(rank_), {{address, layout_.size.value_or(plain_size_)}, layout_.skipped_filters});
  }

  // With an implicit index, all chunks of the dataset's maximum shape are stored contiguously.
  void ReadImplicit(uint64_t address) {
    Require(!has_filters_ && Product(space_.largest).has_value());
    const ChunkGrid largest(space_.largest, layout_.chunk_shape);
    for (uint64_t number = 0; number < chunks_.size(); ++number) {
      const Shape position = grid_.PositionOf(number);
      const CheckedSize offset = tensormount::Add(address, Multiply(largest.NumberOf(position), plain_size_));
      Add(position, {{offset.value_or(kMaxSize), plain_size_}});
    }
  }

  // Returns a visitor for the entries of a fixed or extensible array. Those arrays number the chunks in C order over
  // the dataset's maximum shape, except that an unlimited axis is treated as the outermost.
  ElementVisitor ArrayVisitor() {
    std::vector<size_t> axes(rank_);
    std::iota(axes.begin(), axes.end(), 0);
    std::stable_partition(axes.begin(), axes.end(),
                          [&](size_t axis) { return space_.largest[axis] == Dataspace::kUnlimited; });
    std::ranges::reverse(axes);  // The fastest-varying axis comes first.
    return [this, axes](uint64_t number, Fields element) {
      const std::optional<StoredChunk> chunk = ReadEntry(element, 0);
      if (!chunk) return;
      Shape position(rank_);
      for (const size_t axis : axes) {
        const uint64_t count = DivideUp(space_.largest[axis], layout_.chunk_shape[axis]);
        position[axis] = number % count;
        number /= count;
      }
      Require(number == 0);
      Add(position, *chunk);
    };
  }

  void ReadTree(uint64_t header) {
    ForEachRecord(file_, header, has_filters_ ? RecordType::kFilteredChunk : RecordType::kChunk, [&](Fields record) {
      const std::optional<StoredChunk> chunk = ReadEntry(record, 8 * rank_);
      if (!chunk) return;
      Shape position(rank_);
      for (uint64_t& coordinate : position) coordinate = record.Number(8);
      Add(position, *chunk);
    });
  }

  // Reads one entry of a chunk index. The entry starts with the chunk's address. If the dataset has filters, the
  // chunk's size and a 4-byte filter mask follow. The last `bytes_after` bytes of the entry are left unread. The width
  // of the size field varies, so it is computed from the entry's length.
  std::optional<StoredChunk> ReadEntry(Fields& entry, uint64_t bytes_after) const {
    const std::optional<uint64_t> address = entry.OptionalAddress();
    if (!address) return std::nullopt;
    StoredChunk chunk{{*address, plain_size_}};
    if (has_filters_) {
      chunk.extent.size = entry.Number(entry.remaining() - bytes_after - sizeof(uint32_t));
      chunk.skipped_filters = entry.U32();
    }
    entry.Require(entry.remaining() == bytes_after);
    return chunk;
  }

  File& file_;
  const Layout& layout_;
  const Dataspace& space_;
  const bool has_filters_;
  const size_t rank_ = space_.shape.size();
  const uint64_t plain_size_ = Multiply(Product(layout_.chunk_shape), layout_.element_size).value_or(0);
  const ChunkGrid grid_;
  std::vector<StoredChunk> chunks_;
};

}  // namespace

std::vector<StoredChunk> ReadChunkIndex(File& file, const Layout& layout, const Dataspace& space, bool has_filters) {
  return ChunkIndexReader(file, layout, space, has_filters).Read();
}

}  // namespace tensormount::hdf5
