#include "formats/orbax/zarr_array.h"

#include <fmt/core.h>

#include "base/text.h"
#include "base/wording.h"
#include "formats/checkpoint/boxed_tensor.h"
#include "formats/numpy/array.h"
#include "formats/orbax/zarr_metadata.h"
#include "model/chunk_grid.h"
#include "model/limits.h"
#include "source/bomb_guard.h"
#include "source/compose.h"
#include "source/decompress.h"
#include "source/stream.h"

namespace tensormount::orbax {
namespace {

constexpr uint64_t kMaxChunks = 4'000'000;
constexpr uint64_t kMaxChunksInShard = 100'000;
// Chunks up to this size are exempt from the check for decompression bombs. Fresh optimiser state is all zeros, so its
// compression ratio is as high as a bomb's. The value is four times Orbax's default maximum chunk size.
constexpr uint64_t kLargestBombLikeChunk = 8 * kGiB;

SourcePtr SignExtended(SourcePtr bytes, int bits) {
  const auto extend = [unused = 8 - bits](const uint8_t* in, size_t count, uint8_t* out) {
    for (size_t at = 0; at < count; ++at) out[at] = static_cast<int8_t>(in[at] << unused) >> unused;
  };
  return Convert(std::move(bytes), {.name = fmt::format("int{} to int8", bits), .apply = extend});
}

// Supplies the data of one Zarr array. Each stored chunk (or Zarr shard) is one rectangular box of the tensor.
class ZarrContents final : public BoxContents {
 public:
  ZarrContents(ZarrMetadata array, const Key& metadata_hash, const std::string& name, bool may_omit_chunks,
               ZstdChunks zstd, Runtime& runtime)
      : array_(std::move(array)),
        metadata_hash_(metadata_hash),
        boxed_{name, array_.dtype, array_.shape},
        may_omit_chunks_(may_omit_chunks && array_.fills_with_zeros),
        zstd_(std::move(zstd)),
        runtime_(runtime.shared_from_this()) {}

  const ZarrMetadata& array() const { return array_; }
  const BoxedTensor& boxed() const { return boxed_; }
  bool may_omit_chunks() const { return may_omit_chunks_; }

  // `value` is null if the writer omitted the chunk.
  void Add(const ChunkGrid& grid, const Shape& position, SourcePtr value) {
    if (value && !array_.shard_index) RequirePlausibleSize(*value);
    grid.AddBox(position, boxed_.boxes);
    values_.push_back(std::move(value));
  }

  SourcePtr Stored(size_t box) const override { return values_[box] ? values_[box] : Zeros(0); }
  std::string recipe() const override {
    return fmt::format("zarr {} {} {}", Hex(metadata_hash_), may_omit_chunks_, runtime_->verify);
  }
  Integrity integrity() const override {
    Integrity least = Integrity::kSha256;
    for (const SourcePtr& value : values_) least = std::min(least, value ? value->integrity() : Integrity::kNone);
    return least;
  }

  SourcePtr Open(size_t box) const override {
    const Shape size(boxed_.boxes.size(box).begin(), boxed_.boxes.size(box).end());
    if (!values_[box]) return Zeros(BytesOf(size));
    const SourcePtr whole = array_.shard_index ? OpenShard(values_[box], size) : OpenChunk(values_[box]);
    const Strides strides =
        array_.is_column_major ? ColumnMajorStrides(array_.value_shape) : RowMajorStrides(array_.value_shape);
    const SourcePtr elements = npy::InCOrder(whole, *array_.dtype, array_.is_big_endian, size, strides, *runtime_);
    return array_.narrow_bits > 0 ? SignExtended(elements, array_.narrow_bits) : elements;
  }

 private:
  uint64_t BytesOf(const Shape& shape) const { return array_.dtype->BytesFor(shape).value(); }
  std::string what() const { return "a chunk of " + Quoted(boxed_.name); }

  void RequirePlausibleSize(const Source& chunk) const {
    const uint64_t size = BytesOf(array_.chunk_shape);
    if (array_.compression ? chunk.size() == 0 : chunk.size() != size)
      throw Error(kCorrupt, chunk.name(), what() + " does not have the size of its shape", kFetchAgain);
    if (size > kLargestBombLikeChunk && IsBombLike(size, chunk.size())) RefuseBomb(chunk, what());
  }

  SourcePtr OpenChunk(const SourcePtr& stored) const {
    const uint64_t size = BytesOf(array_.chunk_shape);
    if (!array_.compression) return stored;
    if (array_.compression == Codec::kZstd) return zstd_.Open(stored, size, what());
    SourcePtr chunk =
        Decompress({stored, *array_.compression, what()}, *runtime_, [&](const SourcePtr&) { return size; });
    if (chunk->size() != size)
      throw Error(kCorrupt, stored->name(), what() + " does not have the size of its shape", kFetchAgain);
    return chunk;
  }

  // Reads a shard's index, which has an offset and a size for each chunk.
  Bytes ReadIndex(const Source& shard, uint64_t chunks) const {
    const uint64_t entries_size = chunks * sizeof(Extent);
    const uint64_t size = entries_size + (array_.shard_index->has_checksum ? sizeof(uint32_t) : 0);
    if (size > shard.size()) FailShard(shard, "is cut short");
    const Bytes index = shard.Read({array_.shard_index->is_at_start ? 0 : shard.size() - size, size});
    Bytes entries = index.Part({0, entries_size});
    if (array_.shard_index->has_checksum && runtime_->verify &&
        Crc32c(entries.span()) != Load<uint32_t>(index.data() + entries_size))
      FailShard(shard, "has an index that fails its CRC-32C check");
    return entries;
  }

  // Assembles a Zarr shard from its chunks. A shard may extend past the edge of the array, and `used` is the shard's
  // shape after cropping to the array. Writers do not store the chunks that lie outside `used`.
  SourcePtr OpenShard(const SourcePtr& shard, const Shape& used) const {
    constexpr Extent kOmitted{UINT64_MAX, UINT64_MAX};
    const ChunkGrid grid(array_.value_shape, array_.chunk_shape);
    const Bytes index = ReadIndex(*shard, grid.count());
    Boxes boxes(array_.shape.size());
    std::vector<SourcePtr> chunks;
    for (uint64_t number = 0; number < grid.count(); ++number) {
      const Shape position = grid.PositionOf(number);
      grid.AddBox(position, boxes);
      const auto extent = Load<Extent>(index.data() + number * sizeof(Extent));
      if (extent == kOmitted && (may_omit_chunks_ || !grid.StartsWithin(position, used))) {
        chunks.push_back(Zeros(BytesOf(array_.chunk_shape)));
        continue;
      }
      if (!extent.FitsIn(shard->size())) FailShard(*shard, "lacks a chunk");
      const SourcePtr stored = Slice(shard, extent);
      RequirePlausibleSize(*stored);
      chunks.push_back(OpenChunk(stored));
    }
    if (chunks.size() == 1) return chunks.front();
    return Assemble(array_.value_shape, array_.dtype->block_bytes, boxes, Arrangement::Of(array_.value_shape, boxes),
                    ContentsOf(std::move(chunks)));
  }

  [[noreturn]] void FailShard(const Source& shard, std::string_view cause) const {
    throw Error(kCorrupt, shard.name(), fmt::format("a shard of {} {}", Quoted(boxed_.name), cause), kFetchAgain);
  }

  const ZarrMetadata array_;
  const Key metadata_hash_;
  BoxedTensor boxed_;
  const bool may_omit_chunks_;
  const ZstdChunks zstd_;
  const RuntimePtr runtime_;
  std::vector<SourcePtr> values_;
};

}  // namespace

ZarrArrays::ZarrArrays(Store store, Options options, Runtime& runtime)
    : store_(std::move(store)), options_(std::move(options)), runtime_(runtime), zstd_(runtime) {}

bool ZarrArrays::AddTo(Model& model, const std::string& path, const std::string& name) {
  const SourcePtr metadata = store_(JoinPath(path, options_.is_version_3 ? "zarr.json" : ".zarray"));
  if (!metadata) return false;
  const auto contents = std::make_shared<ZarrContents>(
      options_.is_version_3 ? ZarrMetadata::OfVersion3(*metadata) : ZarrMetadata::OfVersion2(*metadata),
      Sha256Of(*metadata), name, !options_.has_every_chunk, zstd_, runtime_);
  const ZarrMetadata& array = contents->array();
  RequireAtMost(ChunkGrid(array.value_shape, array.chunk_shape).count(), kMaxChunksInShard, "chunks in a shard",
                metadata->name());

  const ChunkGrid grid(array.shape, array.value_shape);
  // The limit on chunks bounds memory use. A chunk with many dimensions takes more memory, so it counts as several.
  const uint64_t weight = 1 + array.shape.size() / 5;
  for (uint64_t number = 0, count = grid.count(); number < count; ++number) {
    chunks_ += weight;
    RequireWithinLimit();
    const Shape position = grid.PositionOf(number);
    const std::string key = JoinPath(path, array.KeyAt(position));
    SourcePtr value = store_(key);
    if (!value) RequireOmittedOnPurpose(key, contents->may_omit_chunks());
    contents->Add(grid, position, std::move(value));
  }
  contents->boxed().AddTo(model, contents);
  return true;
}

// Throws because the chunk `key` is missing, unless both of these are true:
// - The writer was allowed to omit all-zero chunks (`may_omit_chunks`).
// - The user has asserted that no chunk is lost.
// The user's assertion is needed because writers do not record which chunks they omit. An omitted chunk looks the same
// as a chunk that was lost with its file, or that a crashed process never wrote.
void ZarrArrays::RequireOmittedOnPurpose(const std::string& key, bool may_omit_chunks) const {
  const std::string cause = "the chunk " + Quoted(key) + " is missing";
  if (!may_omit_chunks) throw Error(kCorrupt, options_.folder, cause, kFetchAgain);
  if (runtime_.options.assume.all_chunks) return;
  throw Error(kAmbiguous, options_.folder, cause + "; it is either lost, or all zeros and left out by an older Orbax",
              {"copy the folder again, or if it is complete, pass ", Term::kAssumeAllChunks});
}

void ZarrArrays::RequireWithinLimit() const { RequireAtMost(chunks_, kMaxChunks, "chunks", options_.folder); }

}  // namespace tensormount::orbax
