#include "pack/read/packed_file.h"

#include "source/block_source.h"
#include "source/listed_folder.h"

namespace tensormount::pack {
namespace {

// `list` is the file's own chunks, or those of its spare header.
class PackedFile final : public BlockSource {
 public:
  PackedFile(std::shared_ptr<const Family> family, const Contents& pack, const Manifest::File& file,
             const ChunkList& list, Runtime& runtime)
      : BlockSource(list.size(), CachePolicy::kIfReadAtRandom, runtime),
        family_(std::move(family)),
        pack_(pack),
        file_(file),
        list_(list) {}

  std::string name() const override { return JoinPath(pack_.shards().name(), file_.path); }
  Integrity integrity() const override { return runtime().verify ? Integrity::kSha256 : Integrity::kNone; }
  Key identity() const override {
    return MakeKey(&list_ == &file_.chunks ? "packed file" : "spare header", family_->identity(),
                   pack_.shards().header().sha256, file_.path);
  }
  // By content, so that packs share entries. But only what its own checked bytes decide may enter so.
  Key KeyOf(const Block& block, const ReadOptions&) const override {
    const uint32_t number = list_.numbers()[block.number];
    const Chunk& chunk = pack_.manifest().chunks[number];
    const Header& header = pack_.shards().header();
    if (!runtime().verify || chunk.has_reference()) {
      return MakeKey("chunk in its family", family_->identity(), header.sha256, number);
    }
    // A spare has its own key, or it would hide damage to the first copy.
    return MakeKey(&list_ == &file_.chunks ? "pack chunk" : "spare chunk", header.version, chunk.stored_hash,
                   static_cast<int>(chunk.coding), chunk.planes, chunk.rotated, chunk.size, chunk.fast_hash);
  }

 private:
  Block BlockAt(uint64_t offset) const override { return list_.At(offset); }
  Bytes Decode(const Block& block, const ReadOptions& options) const override {
    return pack_.Decode(list_.numbers()[block.number], options);
  }

  // A chunk that is wanted whole is decoded in place, past the cache.
  void Fill(uint64_t offset, MutableByteSpan into, const ReadOptions& options) const override {
    const Extent wanted{offset, into.size()};
    for (const Block& block : list_.Over(wanted)) {
      const Extent part = wanted.Overlap(block.extent);
      const MutableByteSpan place = into.subspan(part.offset - offset, part.size);
      if (part != block.extent) {
        Source::Fill(part.offset, place, options);
        continue;
      }
      const Bytes bytes = pack_.Decode(list_.numbers()[block.number], options, place.data());
      if (bytes.data() != place.data()) std::ranges::copy(bytes.span(), place.begin());
      ++runtime().counters.blocks_decoded;
    }
  }

  std::shared_ptr<const Family> family_;
  const Contents& pack_;
  const Manifest::File& file_;
  const ChunkList& list_;
};

// Serves the header from its spare copy where the file is damaged.
class SparedFile final : public Filter<> {
 public:
  SparedFile(const SourcePtr& own, SourcePtr spare, const Contents& pack, const Manifest::File& file)
      : Filter(own, own->size()), spare_(std::move(spare)), pack_(pack), file_(file) {
    uint64_t start = 0;
    for (const Extent range : file.header_ranges) spare_starts_.push_back(std::exchange(start, start + range.size));
  }

  Key identity() const override { return input().identity(); }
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
        const std::optional<Bytes> spare = UnlessDamaged([&] { return spare_->Read(in_spare, options.Strict()); });
        // Only a chunk that is all header can be made again.
        if (spare && range->Overlap(block.extent) == block.extent) {
          pack_.shards().NoteHealed(file_.chunks.numbers()[block.number]);
        }
        spare ? out.push_back(*spare) : input().Read(part, out, options);
      }
    }
  }

  void Fill(uint64_t offset, MutableByteSpan into, const ReadOptions& options) const override {
    if (!UnlessDamaged([&] { return input().ReadInto(offset, into, options), true; }))
      Source::Fill(offset, into, options);
  }

  bool TryToRead(Extent extent, Pieces& out, const ReadOptions& options) const {
    ReadOptions strict = options;
    strict.on_damage = nullptr;
    strict.is_salvage = options.Strict().is_salvage;
    const size_t before = out.size();
    const bool is_read = UnlessDamaged([&] { return input().Read(extent, out, strict), true; }).has_value();
    if (!is_read) out.resize(before);
    return is_read;
  }

  SourcePtr spare_;
  const Contents& pack_;
  const Manifest::File& file_;
  std::vector<uint64_t> spare_starts_;
};

// A pack starts as private as its most private file. Whoever it has been closed to since does not get its files.
mode_t WithheldSincePacking(const Contents& pack) {
  mode_t readers = 0044;
  for (const auto& file : pack.manifest().files) readers &= file.stamp ? file.stamp->permissions : 0044;
  for (const auto& folder : pack.manifest().folders) readers &= folder.stamp ? folder.stamp->permissions : 0044;
  Attributes now;
  for (const ModelFile& shard : pack.shards().files()) now.LimitTo(shard.stored->attributes());
  readers &= ~now.mode;
  return readers | readers >> 1 | readers >> 2;
}

}  // namespace

SourcePtr OpenPackedFile(const std::shared_ptr<const Family>& family, const Contents& pack, uint32_t file,
                         Runtime& runtime) {
  const Manifest::File& record = pack.manifest().files[file];
  SourcePtr own = std::make_shared<PackedFile>(family, pack, record, record.chunks, runtime);
  if (record.header_ranges.empty()) return own;
  return std::make_shared<SparedFile>(
      own, std::make_shared<PackedFile>(family, pack, record, record.header_chunks, runtime), pack, record);
}

FolderPtr FilesOf(const std::shared_ptr<const Family>& family, const Contents& pack, Runtime& runtime) {
  const auto folder = std::make_shared<ListedFolder>(pack.shards().name());
  const auto add = [&, withheld = WithheldSincePacking(pack)](FolderEntry entry, const SourcePtr& content) {
    if (entry.stamp) entry.stamp->permissions &= ~withheld;
    if (folder->Add(entry, [content] { return SourcePtr(content); })) return;
    throw Error(kMalformed, pack.shards().name(), "the pack's manifest is malformed", "pack the model again");
  };
  for (const Manifest::Folder& one : pack.manifest().folders) {
    add({.name = one.path, .is_folder = true, .stamp = one.stamp}, nullptr);
  }
  std::vector<SourcePtr> contents;
  for (const Manifest::File& file : pack.manifest().files) {
    const uint32_t target = file.link.value_or(contents.size());
    contents.push_back(file.link ? contents[target] : OpenPackedFile(family, pack, target, runtime));
    add({.name = file.path,
         .size = contents.back()->size(),
         .id = FileId{.inode = target + ino_t{1}},
         .stamp = file.stamp,
         .sha256 = pack.manifest().files[target].sha256},
        contents.back());
  }
  return folder;
}

}  // namespace tensormount::pack
