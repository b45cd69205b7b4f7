#include "source/checked.h"

#include <fmt/core.h>

#include "base/once.h"
#include "source/block_source.h"
#include "source/compose.h"
#include "source/stream.h"

namespace tensormount {
namespace {

class Crc32Source final : public Filter<> {
 public:
  Crc32Source(const SourcePtr& input, uint32_t crc, std::string what, BlockCache& cache)
      : Filter(input, input->size()), crc_(crc), what_(std::move(what)), cache_(cache) {}

  Key identity() const override { return MakeKey("crc32", input().identity(), crc_); }
  Integrity integrity() const override { return std::max(Integrity::kCrc32, input().integrity()); }
  void VisitBlocks(Extent extent, const BlockVisitor& visit) const override { input().VisitBlocks(extent, visit); }
  std::optional<Bytes> Map(Extent extent) const override {
    RequirePassed({});
    return input().Map(extent);
  }

 private:
  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const override {
    RequirePassed(options.Strict());
    input().Read(extent, out, options);
  }

  void RequirePassed(const ReadOptions& options) const {
    passed_.Get([&] {
      const bool worth_a_note = size() > 64 * kKiB && !options.bypass_cache;
      if (worth_a_note && cache_.Recall(identity())) return true;
      if (Crc32Of(input(), options) != crc_) throw CheckError(name(), what_ + " fails its CRC-32 check", kFetchAgain);
      if (worth_a_note) cache_.Remember(identity(), {});
      return true;
    });
  }

  uint32_t crc_;
  std::string what_;
  BlockCache& cache_;
  Once<bool> passed_;
};

class Sha256Source final : public BlockSource {
 public:
  // Where a chunk starts, in bytes and in blocks. One more follows the last chunk.
  struct Start {
    uint64_t offset = 0;
    uint64_t block = 0;
  };
  static constexpr uint64_t kBlockSize = 4 * kMiB;

  Sha256Source(std::vector<HashedChunk> chunks, std::vector<Start> starts, std::string what, Runtime& runtime)
      : BlockSource(starts.back().offset, Keeping::kIfRoom, runtime),
        chunks_(std::move(chunks)),
        starts_(std::move(starts)),
        what_(std::move(what)) {
    for (size_t index = 0; index < chunks_.size(); ++index) {
      if (chunks_[index].extent.size > kBlockSize) block_hashes_.try_emplace(index);
    }
  }

  std::string name() const override { return chunks_.front().file->name(); }
  Integrity integrity() const override { return Integrity::kSha256; }
  Key identity() const override {
    KeyBuilder key;
    key.Add("sha256 chunks");
    for (const HashedChunk& chunk : chunks_) key.Add(chunk.sha256).Add(chunk.extent.size);
    return key.Finish();
  }
  Key KeyOf(const Block& block, const ReadOptions&) const override {
    const size_t index = ChunkAt(block.extent.offset);
    return MakeKey("sha256 chunk", chunks_[index].sha256, chunks_[index].extent.size,
                   block.number - starts_[index].block);
  }

 private:
  size_t ChunkAt(uint64_t offset) const {
    return std::ranges::upper_bound(starts_, offset, {}, &Start::offset) - starts_.begin() - 1;
  }

  static Extent BlockWithin(const HashedChunk& chunk, uint64_t number) {
    return Extent{chunk.extent.offset + number * kBlockSize, kBlockSize}.Overlap(chunk.extent);
  }

  Block BlockAt(uint64_t offset) const override {
    const size_t index = ChunkAt(offset);
    const uint64_t number = (offset - starts_[index].offset) / kBlockSize;
    return {starts_[index].block + number,
            {starts_[index].offset + number * kBlockSize, BlockWithin(chunks_[index], number).size}};
  }

  Bytes Decode(const Block& block, const ReadOptions& options) const override {
    const size_t index = ChunkAt(block.extent.offset);
    const HashedChunk& chunk = chunks_[index];
    const uint64_t number = block.number - starts_[index].block;
    Bytes bytes = chunk.file->Read(BlockWithin(chunk, number), options);
    const auto large = block_hashes_.find(index);
    const bool intact = large == block_hashes_.end()
                            ? Sha256::Of(bytes.span()) == chunk.sha256
                            : FastHash(bytes.span()) == large->second.Get([&] { return Scan(index, options); })[number];
    if (!intact) Fail(index);
    return bytes;
  }

  // Checks a chunk too large to hold, and notes a fast hash of each block so that reading it again is checked too.
  std::vector<uint64_t> Scan(size_t index, const ReadOptions& options) const {
    const HashedChunk& chunk = chunks_[index];
    std::vector<uint64_t> hashes;
    Sha256 whole;
    while (hashes.size() * kBlockSize < chunk.extent.size) {
      const Bytes bytes = chunk.file->Read(BlockWithin(chunk, hashes.size()), options);
      whole.Add(bytes.span());
      hashes.push_back(FastHash(bytes.span()));
    }
    if (whole.Finish() != chunk.sha256) Fail(index);
    return hashes;
  }

  [[noreturn]] void Fail(size_t index) const {
    const HashedChunk& chunk = chunks_[index];
    throw CheckError(chunk.file->name(),
                     fmt::format("chunk {} of {} (bytes {} to {}) fails its SHA-256 check", index, what_,
                                 chunk.extent.offset, chunk.extent.end() - 1),
                     kFetchAgain);
  }

  std::vector<HashedChunk> chunks_;
  std::vector<Start> starts_;
  std::string what_;
  std::map<size_t, Once<std::vector<uint64_t>>> block_hashes_;  // Of the chunks that span several blocks.
};

}  // namespace

SourcePtr CheckCrc32(SourcePtr input, uint32_t crc, std::string what, Runtime& runtime) {
  if (!runtime.verify) return input;
  return std::make_shared<Crc32Source>(input, crc, std::move(what), runtime.cache);
}

SourcePtr CheckSha256(std::vector<HashedChunk> chunks, std::string what, Runtime& runtime) {
  if (!runtime.verify || chunks.empty()) {
    std::vector<SourcePtr> parts;
    parts.reserve(chunks.size());
    for (const HashedChunk& chunk : chunks) parts.push_back(Slice(chunk.file, chunk.extent));
    return Concat(std::move(parts));
  }
  std::vector<Sha256Source::Start> starts(1);
  for (const HashedChunk& chunk : chunks) {
    const auto [offset, block] = starts.back();
    starts.push_back({offset + chunk.extent.size, block + DivideUp(chunk.extent.size, Sha256Source::kBlockSize)});
  }
  return std::make_shared<Sha256Source>(std::move(chunks), std::move(starts), std::move(what), runtime);
}

}  // namespace tensormount
