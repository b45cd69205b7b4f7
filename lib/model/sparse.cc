#include "model/sparse.h"

#include "base/once.h"
#include "base/text.h"
#include "source/block_source.h"

namespace tensormount {
namespace {

class ScatteredSource final : public Filter<BlockSource> {
 public:
  ScatteredSource(const Tensor& values, const Tensor& indices, const Shape& shape, Runtime& runtime)
      : Filter(values.data, values.dtype->BytesFor(shape).value(), CachePolicy::kMemoryOnly, runtime),
        what_("sparse tensor " + Quoted(values.name)),
        width_(values.dtype->block_bytes),
        indices_(indices.data),
        axes_(indices.shape.size() == 2 ? shape : Shape{size() / width_}) {}

  Key identity() const override {
    return MakeKey("scattered", input().identity(), indices_->identity(), width_, ShapeText(axes_));
  }
  Integrity integrity() const override { return std::min(input().integrity(), indices_->integrity()); }

 private:
  // An element's place, and its value's.
  using Entry = std::pair<uint64_t, uint64_t>;

  Block BlockAt(uint64_t offset) const override { return FixedBlockAt(offset, kMiB); }

  Bytes Decode(const Block& block, const ReadOptions& options) const override {
    const std::vector<Entry>& entries = entries_.Get([&] { return ReadEntries(options); });
    auto entry = std::ranges::lower_bound(entries, Entry(block.extent.offset / width_, 0));
    const auto end = std::ranges::lower_bound(entries, Entry(block.extent.end() / width_, 0));
    std::string out(block.extent.size, '\0');
    while (entry != end) {  // They are nearly always in order, and so one run.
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
    const Bytes indices = indices_->Read({0, indices_->size()}, options);
    std::vector<Entry> entries;
    for (const uint8_t* at = indices.data(); entries.size() < input().size() / width_;) {
      uint64_t place = 0;
      for (const uint64_t length : axes_) {
        const auto coordinate = Load<uint64_t>(std::exchange(at, at + sizeof(uint64_t)));
        if (coordinate >= length)
          throw Error(kCorrupt, name(), what_ + " has an index outside its shape", kExportAgain);
        place = place * length + coordinate;
      }
      entries.emplace_back(place, entries.size());
    }
    std::ranges::sort(entries);
    if (std::ranges::adjacent_find(entries, {}, &Entry::first) != entries.end())
      throw Error(kCorrupt, name(), what_ + " has an index twice", kExportAgain);
    return entries;
  }

  std::string what_;
  uint32_t width_;
  SourcePtr indices_;
  Shape axes_;
  Once<std::vector<Entry>> entries_;
};

}  // namespace

SourcePtr Scatter(const Tensor& values, const Tensor& indices, const Shape& shape, Runtime& runtime) {
  const uint64_t count = values.element_count();
  if (*indices.dtype != dtypes::kI64 || !values.dtype->BytesFor(shape) ||
      (indices.shape != Shape{count} && indices.shape != Shape{count, shape.size()})) {
    throw Error(kMalformed, values.data->name(),
                "sparse tensor " + Quoted(values.name) + " has indices that do not fit it", kExportAgain);
  }
  return std::make_shared<ScatteredSource>(values, indices, shape, runtime);
}

}  // namespace tensormount
