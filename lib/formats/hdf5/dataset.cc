#include "formats/hdf5/dataset.h"

#include "base/text.h"
#include "formats/hdf5/chunks.h"
#include "model/chunk_grid.h"
#include "model/limits.h"
#include "model/sparse.h"
#include "source/compose.h"

namespace tensormount::hdf5 {
namespace {

constexpr uint64_t kMaxChunksInFile = 2'000'000;
constexpr uint64_t kLargestFilteredChunk = kGiB;

struct FillValue {
  enum class Kind { kZeros, kChosen, kUndefined };

  Kind kind = Kind::kZeros;
  std::string element;
};

FillValue ReadFillValue(const Object& dataset, uint32_t width) {
  enum : uint8_t { kNeverWritten = 1, kIsUndefined = 16, kHasValue = 32 };
  FillValue fill{.element = std::string(width, '\0')};
  std::optional<Fields> in = dataset.Find(MessageType::kFillValue);
  bool has_value = true;
  bool is_applied = true;
  if (!in) {
    in = dataset.Find(MessageType::kOldFillValue);
  } else if (in->U8() < 3) {
    in->Skip(1);  // Skip the space allocation time.
    is_applied = in->U8() != kNeverWritten;
    has_value = in->U8() != 0;
  } else {
    const uint8_t flags = in->U8();
    is_applied = (flags >> 2 & 3) != kNeverWritten && (flags & kIsUndefined) == 0;
    has_value = (flags & kHasValue) != 0;
  }
  if (!is_applied) return {FillValue::Kind::kUndefined, fill.element};
  const uint32_t size = in && has_value ? in->U32() : 0;
  if (!in || size == 0) return fill;
  in->Require(size == width);
  return {FillValue::Kind::kChosen, std::string(in->Take(size))};
}

}  // namespace

DatasetReader::Result DatasetReader::Read(const Object& object, const std::string& name, const DType& dtype,
                                          const Dataspace& space) {
  const Dataset dataset{object, name, dtype, space};
  const CheckedSize size = dtype.BytesFor(space.shape);
  const std::optional<Fields> message = object.Find(MessageType::kLayout);
  if (!size || !message) FailToFit(name);
  if (*size == 0) return Slice(file_.source(), {});
  const Layout layout = Layout::Read(*message);
  if (object.Find(MessageType::kExternalFiles)) return "its data is in another file";
  if (layout.kind == Layout::Kind::kVirtual) return "it is a virtual dataset, whose data is in others";
  if (layout.kind == Layout::Kind::kUnknown) return "its layout is newer than any that tensormount reads";
  if (!layout.address) return ReadUnwritten(dataset);
  if (layout.kind == Layout::Kind::kChunked) return ReadChunks(dataset, layout);
  const Extent data{*layout.address, layout.size.value_or(*size)};
  if (data.size != *size || !data.FitsIn(file_.source()->size())) FailToFit(name);
  return Slice(file_.source(), data);
}

// Handles a dataset whose data was never written. The dataset becomes a tensor only if it has an explicit fill value. A
// dataset with no such value probably comes from an interrupted save, so it is not served as zeros.
DatasetReader::Result DatasetReader::ReadUnwritten(const Dataset& dataset) {
  const FillValue fill = ReadFillValue(dataset.object, dataset.dtype.block_bytes);
  if (fill.kind != FillValue::Kind::kChosen) return "it was never given data";
  if (const auto reason = WhyCannotScatter(dataset.dtype, 0, dataset.space.shape)) return *reason;
  return Filled(fill.element, Product(dataset.space.shape).value(), file_.source()->name(), runtime_);
}

DatasetReader::Result DatasetReader::ReadChunks(const Dataset& dataset, const Layout& layout) {
  const Shape& shape = dataset.space.shape;
  if (layout.chunk_shape.size() != shape.size() || layout.element_size != dataset.dtype.block_bytes)
    FailToFit(dataset.name);
  const std::optional<Fields> filters = dataset.object.Find(MessageType::kFilters);
  const Pipeline pipeline = filters ? Pipeline::Read(*filters) : Pipeline();
  if (const auto reason = pipeline.WhyUnsupported()) return *reason;
  if (!pipeline.empty() && dataset.dtype.BytesFor(layout.chunk_shape) > kLargestFilteredChunk)
    return "its chunks are filtered and larger than 1 GiB, which is the limit";
  // The limit on chunks bounds memory use. A chunk with many dimensions takes more memory, so it counts as several.
  const CheckedSize weight = Multiply(ChunkGrid(shape, layout.chunk_shape).count(), 1 + shape.size() / 5);
  chunks_ = Add(chunks_, weight).value_or(kMaxSize);
  RequireAtMost(chunks_, kMaxChunksInFile, "chunks", file_.source()->name());

  std::vector<StoredChunk> chunks = ReadChunkIndex(file_, layout, dataset.space, !pipeline.empty());
  const uint64_t written = std::ranges::count_if(chunks, [](const StoredChunk& one) { return one.extent.size > 0; });
  if (written == 0) return ReadUnwritten(dataset);
  const FillValue fill = ReadFillValue(dataset.object, dataset.dtype.block_bytes);
  if (written < chunks.size() && fill.kind == FillValue::Kind::kUndefined)
    return "a part of it was never given data, and it has no fill value";
  const uint64_t elements = Multiply(written, Product(layout.chunk_shape)).value_or(kMaxSize);
  if (const auto reason = WhyCannotScatter(dataset.dtype, elements, shape)) return *reason;
  return JoinChunks({dataset.name, file_.source(), shape, layout.chunk_shape, fill.element, pipeline,
                     layout.filters_edge_chunks, std::move(chunks)},
                    runtime_);
}

void DatasetReader::FailToFit(const std::string& name) const {
  throw Error(kMalformed, file_.source()->name(),
              "dataset " + Quoted(name) + " has data that does not fit its shape or the file", kFetchAgain);
}

}  // namespace tensormount::hdf5
