#include "model/sparse.h"

#include "base/once.h"
#include "base/text.h"
#include "source/block_source.h"

namespace tensormount {
namespace {

class ScatteredSource final : public Filter<BlockSource> {
 public:
  ScatteredSource(const Tensor& values, SparseIndex index, const Shape& shape, Runtime& runtime)
      : Filter(values.data, values.dtype->BytesFor(shape).value(), CachePolicy::kMemoryOnly, runtime),
        what_("sparse tensor " + Quoted(values.name)),
        width_(values.dtype->block_bytes),
        index_(std::move(index)) {}

  Key identity() const override {
    KeyBuilder key;
    key.Add("scattered").Add(input().identity()).Add(width_).Add(size()).Add(index_.layout);
    for (const SourcePtr& source : index_.sources) key.Add(source->identity());
    return key.Finish();
  }
  Integrity integrity() const override {
    Integrity least = input().integrity();
    for (const SourcePtr& source : index_.sources) least = std::min(least, source->integrity());
    return least;
  }

 private:
  // An element's index in the dense tensor, and the index of its stored value.
  using Entry = std::pair<uint64_t, uint64_t>;

  Block BlockAt(uint64_t offset) const override { return FixedBlockAt(offset, kMiB); }

  Bytes Decode(const Block& block, const ReadOptions& options) const override {
    const std::vector<Entry>& entries = entries_.Get([&] { return ReadEntries(options); });
    auto entry = std::ranges::lower_bound(entries, Entry(block.extent.offset / width_, 0));
    const auto end = std::ranges::lower_bound(entries, Entry(block.extent.end() / width_, 0));
    std::string out(block.extent.size, '\0');
    while (entry != end) {  // The values are nearly always stored in order, so one read usually covers them all.
      const auto last =
          std::adjacent_find(entry, end, [](const Entry& a, const Entry& b) { return b.second != a.second + 1; });
      const uint64_t count = (last == end ? end : last + 1) - entry;
      const Bytes values = input().Read({entry->second * width_, count * width_}, options);
      for (uint64_t index = 0; index < count; ++index, ++entry)
        std::memcpy(&out[entry->first * width_ - block.extent.offset], values.data() + index * width_, width_);
    }
    return Bytes(std::move(out));
  }

  std::vector<Entry> ReadEntries(const ReadOptions& options) const {
    const std::optional<std::vector<uint64_t>> places = index_.read_places(options);
    if (!places) throw Error(kCorrupt, name(), what_ + " has an index outside its shape", kExportAgain);
    std::vector<Entry> entries;
    entries.reserve(places->size());
    for (const uint64_t place : *places) entries.emplace_back(place, entries.size());
    std::ranges::sort(entries);
    if (std::ranges::adjacent_find(entries, {}, &Entry::first) != entries.end())
      throw Error(kCorrupt, name(), what_ + " has an index twice", kExportAgain);
    return entries;
  }

  std::string what_;
  uint32_t width_;
  SparseIndex index_;
  Once<std::vector<Entry>> entries_;
};

Error IndicesDoNotFit(const Tensor& values) {
  return {kMalformed, values.data->name(), "sparse tensor " + Quoted(values.name) + " has indices that do not fit it",
          kExportAgain};
}

std::optional<std::vector<uint64_t>> PlacesOfCoordinates(const Bytes& coordinates, uint64_t count, const Shape& axes) {
  std::vector<uint64_t> places(count);
  const uint8_t* at = coordinates.data();
  for (uint64_t& place : places) {
    for (const uint64_t length : axes) {
      const auto coordinate = Load<uint64_t>(at);
      at += sizeof(uint64_t);
      if (coordinate >= length) return std::nullopt;
      place = place * length + coordinate;
    }
  }
  return places;
}

}  // namespace

std::optional<std::string> WhyCannotScatter(const DType& dtype, uint64_t count, const Shape& shape) {
  if (dtype.block_elements > 1) return "it is sparse, and of a packed type";
  const CheckedSize size = dtype.BytesFor(shape);
  if (size && *size > 4 * kGiB && *size / 1000 / dtype.block_bytes > count)
    return "it is sparse, and its zeros would fill the disk";
  return std::nullopt;
}

SourcePtr Scatter(const Tensor& values, SparseIndex index, const Shape& shape, Runtime& runtime) {
  if (!values.dtype->BytesFor(shape) || index.count != values.element_count()) throw IndicesDoNotFit(values);
  return std::make_shared<ScatteredSource>(values, std::move(index), shape, runtime);
}

SourcePtr Scatter(const Tensor& values, const Tensor& indices, const Shape& shape, Runtime& runtime) {
  const uint64_t count = values.element_count();
  if (*indices.dtype != dtypes::kI64 || (indices.shape != Shape{count} && indices.shape != Shape{count, shape.size()}))
    throw IndicesDoNotFit(values);
  const Shape axes = indices.shape.size() == 2 ? shape : Shape{Product(shape).value_or(0)};
  const auto read_places = [data = indices.data, count, axes](const ReadOptions& options) {
    return PlacesOfCoordinates(data->Read({0, data->size()}, options), count, axes);
  };
  return Scatter(values, SparseIndex{count, {indices.data}, ShapeText(axes), read_places}, shape, runtime);
}

}  // namespace tensormount
