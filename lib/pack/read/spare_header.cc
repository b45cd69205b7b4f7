#include "pack/read/spare_header.h"

#include "source/block_source.h"

namespace tensormount::pack {
namespace {

// Wraps a packed file, and serves its model header from the spare copy wherever the first copy is damaged.
class FileWithSpareHeader final : public Filter<> {
 public:
  FileWithSpareHeader(const SourcePtr& own, SourcePtr spare, const Contents& pack, const Manifest::File& file)
      : Filter(own, own->size()), spare_(std::move(spare)), pack_(pack), file_(file) {
    uint64_t start = 0;
    for (const Extent range : file.header_ranges) {
      spare_starts_.push_back(start);
      start += range.size;
    }
  }

  Key identity() const override { return input().identity(); }
  Key version() const override { return input().version(); }
  void VisitBlocks(Extent extent, const BlockVisitor& visit) const override { input().VisitBlocks(extent, visit); }

 private:
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const override {
    if (TryToRead(extent, out, options)) return;
    const std::vector<Extent>& ranges = file_.header_ranges;
    for (uint64_t offset = extent.offset; offset < extent.end();) {
      const auto range = std::ranges::upper_bound(ranges, offset, {}, &Extent::end);
      const bool is_header = range != ranges.end() && range->offset <= offset;
      const uint64_t boundary = is_header ? range->end() : range != ranges.end() ? range->offset : size();
      const Block block = file_.chunks.At(offset);
      const Extent part{offset, std::min({extent.end(), boundary, block.extent.end()}) - offset};
      offset = part.end();
      if (!is_header) {
        input().Read(part, out, options);
      } else if (!TryToRead(part, out, options)) {
        const Extent in_spare{spare_starts_[range - ranges.begin()] + part.offset - range->offset, part.size};
        const std::optional<Bytes> spare =
            UnlessDamaged([&] { return spare_->Read(in_spare, options.WithoutDamageHandler()); });
        // Report the chunk as recovered only if the spare copy covers all of it.
        if (spare && range->Overlap(block.extent) == block.extent) {
          pack_.shards().NoteHealed(file_.chunks.numbers()[block.number]);
        }
        if (spare) {
          out.push_back(*spare);
        } else {
          input().Read(part, out, options);
        }
      }
    }
  }

  void Fill(uint64_t offset, MutableByteSpan into, const ReadOptions& options) const override {
    const auto read = [&] {
      input().ReadInto(offset, into, options);
      return true;
    };
    if (!UnlessDamaged(read)) Source::Fill(offset, into, options);
  }

  bool TryToRead(Extent extent, Pieces& out, const ReadOptions& options) const {
    ReadOptions strict = options;
    strict.on_damage = nullptr;
    strict.is_salvage = options.WithoutDamageHandler().is_salvage;
    const size_t before = out.size();
    const auto read = [&] {
      input().Read(extent, out, strict);
      return true;
    };
    const bool is_read = UnlessDamaged(read).has_value();
    if (!is_read) out.resize(before);
    return is_read;
  }

  SourcePtr spare_;
  const Contents& pack_;
  const Manifest::File& file_;
  std::vector<uint64_t> spare_starts_;
};

}  // namespace

SourcePtr WithSpareHeader(const SourcePtr& content, SourcePtr spare, const Contents& pack, const Manifest::File& file) {
  return std::make_shared<FileWithSpareHeader>(content, std::move(spare), pack, file);
}

}  // namespace tensormount::pack
