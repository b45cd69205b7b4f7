#include "pack/read/packed_file.h"

#include "pack/read/spare_header.h"
#include "source/block_source.h"

namespace tensormount::pack {
namespace {

// One file in a pack. `list` is either the file's own chunks, or the chunks of the spare copy of its model header.
//
// Chunks are normally decoded whole into the block cache, so that other threads can decode ahead of a
// sequential reader. A small or random read of a Coding::Fast chunk instead decodes just the blocks it needs,
// on the calling thread.
class PackedFile final : public BlockSource {
 public:
  PackedFile(std::shared_ptr<const PackWithBases> with_bases, const Contents& pack, const Manifest::File& file,
             const ChunkList& list, CheckLevel level, Runtime& runtime)
      : BlockSource(list.size(), CachePolicy::kIfReadAtRandom, runtime),
        with_bases_(std::move(with_bases)),
        pack_(pack),
        file_(file),
        list_(list),
        level_(level),
        levels_(level == CheckLevel::kDecodedXxh3 ? list.numbers().size() : 0) {}

  std::string name() const override { return JoinPath(pack_.shards().name(), file_.path); }
  Integrity integrity() const override { return IntegrityOf(level_); }
  Key identity() const override { return MakeKey("packed file", with_bases_->IdentityAt(level_), version()); }
  Key version() const override {
    return MakeKey(is_spare() ? "spare header" : "file in a pack", pack_.shards().header().sha256, file_.path);
  }
  Key KeyOf(const Block& block, const ReadOptions&) const override { return KeyAt(LevelOf(block), block); }

 private:
  bool is_spare() const { return &list_ != &file_.chunks; }
  uint32_t NumberOf(const Block& block) const { return list_.numbers()[block.number]; }

  // Returns the chunk's cache key. If the chunk is self-contained and verified with SHA-256, the key comes from its
  // content, so identical chunks in different packs share one cache entry. For any other chunk, the key identifies this
  // pack and all of its bases. A forged chunk therefore cannot poison the cache for another pack.
  Key KeyAt(CheckLevel level, const Block& block) const {
    const Chunk& chunk = pack_.manifest().chunks[NumberOf(block)];
    const Header& header = pack_.shards().header();
    if (level < CheckLevel::kStoredSha256 || !chunk.stands_alone())
      return MakeKey("chunk in its family", with_bases_->IdentityAt(level), header.sha256, NumberOf(block));
    // A pack stores each model header twice, and the two copies need different keys. With one key, a read of a damaged
    // first copy could be served from the cached spare copy, and the damage would go unnoticed.
    return MakeKey(is_spare() ? "spare chunk" : "pack chunk", header.version, chunk.stored_hash,
                   static_cast<int>(chunk.coding), chunk.planes, chunk.rotated, chunk.size, chunk.fast_hash);
  }

  // Returns the check level for one chunk. A chunk that uses the disk cache gets SHA-256 even if XXH3 would do. The
  // reason is that only chunks verified with SHA-256 are keyed by their content (see KeyAt). With such a key, all
  // readers and all packs share one cache entry.
  CheckLevel LevelOf(const Block& block) const {
    if (levels_.empty()) return level_;
    std::atomic<CheckLevel>& level = levels_[block.number];
    if (level == CheckLevel::kNone) {
      BlockCache& cache = runtime().cache;
      const bool is_cached_on_disk =
          cache.keeps_everything() || cache.IsOnDisk(KeyAt(CheckLevel::kStoredSha256, block));
      CheckLevel undecided = CheckLevel::kNone;
      level.compare_exchange_strong(undecided,
                                    is_cached_on_disk ? CheckLevel::kStoredSha256 : CheckLevel::kDecodedXxh3);
    }
    return level;
  }

  Block BlockAt(uint64_t offset) const override { return list_.At(offset); }
  Bytes Decode(const Block& block, const ReadOptions& options) const override {
    return pack_.Decode(NumberOf(block), LevelOf(block), options);
  }

  bool IsBetterReadByBlocks(Extent extent, const Block& block, const ReadOptions& options) const {
    const bool is_small_part = extent.size <= 2 * kFastBlockSize && block.extent.size > 2 * kFastBlockSize;
    if (extent.end() > block.extent.end() || !(is_small_part || options.is_random)) return false;
    if (options.is_salvage || options.on_damage) return false;
    BlockCache& cache = runtime().cache;
    return !cache.keeps_everything() && !cache.Contains(KeyOf(block, options), PolicyFor(options));
  }

  Bytes DecodeBlocks(const FastChunk& chunk, Extent blocks) const {
    Buffer decoded(blocks.size);
    if (!chunk.Decode(blocks, decoded.data())) throw Error(kCorrupt, name(), "a block is damaged", RestoreOrSalvage());
    return std::move(decoded).Share();
  }

  // Reads `part`, a range within the chunk, and decodes only the blocks that overlap that range. A small sequential
  // read also caches its block in memory, because the next read will probably need the same block.
  Bytes ReadFromBlocks(const FastChunk& chunk, const Block& block, Extent part, const ReadOptions& options) const {
    if (part.size >= kFastBlockSize || options.is_random) {
      const Extent blocks = chunk.BlocksOver(part);
      ++runtime().counters.blocks_decoded;
      return DecodeBlocks(chunk, blocks).Part({part.offset - blocks.offset, part.size});
    }
    Pieces pieces;
    for (uint64_t at = part.offset; at < part.end(); at += pieces.back().size()) {
      const Extent one = chunk.BlocksOver({at, 1});
      const Key key = MakeKey("fast block", with_bases_->IdentityAt(level_), pack_.shards().header().sha256,
                              NumberOf(block), one.offset);
      pieces.push_back(runtime().cache.Get(key, {at - one.offset, one.Overlap(part).size}, CachePolicy::kMemoryOnly,
                                           options.stop, [&] { return DecodeBlocks(chunk, one); }));
    }
    return Join(pieces);
  }

  // A small or random read may decode just a few blocks of a chunk. If one of them is damaged, this function falls back
  // on reading the whole chunk. That read repairs the chunk or reports the damage.
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const override {
    const Block block = BlockAt(extent.offset);
    const std::optional<FastChunk> chunk = pack_.OpenBlocks(NumberOf(block), LevelOf(block), options);
    std::optional<Bytes> bytes;
    if (chunk && IsBetterReadByBlocks(extent, block, options)) {
      const Extent part{extent.offset - block.extent.offset, extent.size};
      bytes = UnlessDamaged([&] { return ReadFromBlocks(*chunk, block, part, options); });
    }
    if (bytes) return out.push_back(*std::move(bytes));
    BlockSource::ReadPieces(extent, out, options);
  }

  // A chunk that is requested in full is decoded directly into the caller's buffer, bypassing the cache.
  void Fill(uint64_t offset, MutableByteSpan into, const ReadOptions& options) const override {
    const Extent wanted{offset, into.size()};
    for (const Block& block : list_.Overlapping(wanted)) {
      const Extent part = wanted.Overlap(block.extent);
      const MutableByteSpan place = into.subspan(part.offset - offset, part.size);
      if (part != block.extent) {
        Source::Fill(part.offset, place, options);
        continue;
      }
      const Bytes bytes = pack_.Decode(NumberOf(block), LevelOf(block), options, place.data());
      if (bytes.data() != place.data()) std::ranges::copy(bytes.span(), place.begin());
      ++runtime().counters.blocks_decoded;
    }
  }

  std::shared_ptr<const PackWithBases> with_bases_;
  const Contents& pack_;
  const Manifest::File& file_;
  const ChunkList& list_;
  const CheckLevel level_;
  // Each chunk's check level, or empty if all chunks use `level_`. A chunk's level never changes after first use. If it
  // did, bytes that had passed only XXH3 could be cached under a key that promises SHA-256.
  mutable std::vector<std::atomic<CheckLevel>> levels_;
};

}  // namespace

SourcePtr OpenPackedFile(const std::shared_ptr<const PackWithBases>& with_bases, const Contents& pack, uint32_t file,
                         Runtime& runtime) {
  const Manifest::File& record = pack.manifest().files[file];
  SourcePtr own =
      std::make_shared<PackedFile>(with_bases, pack, record, record.chunks, with_bases->check_level(), runtime);
  if (record.header_ranges.empty()) return own;
  return WithSpareHeader(
      own,
      std::make_shared<PackedFile>(with_bases, pack, record, record.header_chunks, with_bases->check_level(), runtime),
      pack, record);
}

SourcePtr OpenForSampling(const std::shared_ptr<const PackWithBases>& with_bases, const Contents& pack, uint32_t file,
                          Runtime& runtime) {
  const Manifest::File& record = pack.manifest().files[file];
  return std::make_shared<PackedFile>(with_bases, pack, record, record.chunks, with_bases->quickest_level(), runtime);
}

}  // namespace tensormount::pack
