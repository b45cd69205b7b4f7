#include "source/checked.h"

#include <fmt/core.h>

#include "base/sha256_pair.h"
#include "source/block_source.h"
#include "source/compose.h"
#include "source/passed_check.h"
#include "source/stream.h"

namespace tensormount {
namespace {

// Data that has a single checksum over all of it. The first read streams everything, checks it, and records an XXH3
// hash (a `Fingerprint`) of each 64 KiB cell. Later reads fetch whole cells and compare them with those hashes.
class CheckedWhole : public Filter<> {
 public:
  void VisitBlocks(Extent extent, const BlockVisitor& visit) const final { input().VisitBlocks(extent, visit); }

  std::optional<Bytes> Map(Extent extent) const final {
    std::optional<Bytes> mapped = input().Map(extent);
    if (!mapped) return std::nullopt;
    bool has_just_passed = false;
    Fingerprints({}, has_just_passed);
    if (!has_just_passed) Stream(*Slice(shared_from_this(), extent), {}, [](ByteSpan) {});
    return mapped;
  }

 protected:
  using Scan = std::function<void(const Sink&)>;

  CheckedWhole(const SourcePtr& input, Runtime& runtime)
      : Filter(input, input->size()), runtime_(runtime.shared_from_this()) {}

  // Computes the checksum, and returns whether it matches. An override gets the data by calling `scan(sink)`, which
  // passes all the bytes to `sink`.
  virtual bool Passes(const Scan& scan) const = 0;
  [[noreturn]] virtual void Fail() const = 0;

 private:
  static constexpr uint64_t kCellSize = 64 * kKiB;

  void ReadPieces(Extent extent, Pieces& out, const ReadOptions& options) const final {
    bool has_just_passed = false;
    const std::vector<Fingerprint>& fingerprints = Fingerprints(options.WithoutDamageHandler(), has_just_passed);
    // The fingerprints catch damage that happens after the first check. An input with its own checksums catches such
    // damage already, so read it directly.
    if (input().integrity() != Integrity::kNone) return input().Read(extent, out, options);

    const uint64_t start = extent.offset / kCellSize * kCellSize;
    const Bytes cells = input().Read({start, std::min(RoundUp(extent.end(), kCellSize), size()) - start},
                                     options.WithoutDamageHandler());
    ForEachCell(cells.span(), [&, number = start / kCellSize](ByteSpan cell) mutable {
      if (!fingerprints.at(number++).Matches(cell)) Fail();
    });
    out.push_back(cells.Part({extent.offset - start, extent.size}));
  }

  const std::vector<Fingerprint>& Fingerprints(const ReadOptions& options, bool& has_just_passed) const {
    const auto key = [&] { return size() > kCellSize ? std::optional(MakeKey("cells", identity())) : std::nullopt; };
    return check_.Marks(runtime_->cache, options, key, [&] {
      std::vector<Fingerprint> fingerprints;
      has_just_passed = Passes([&](const Sink& sink) {
        for (uint64_t offset = 0; offset < size(); offset += kMiB) {
          const Bytes bytes = input().Read(Extent{offset, kMiB}.Overlap({0, size()}), options);
          sink(bytes.span());
          ForEachCell(bytes.span(), [&](ByteSpan cell) { fingerprints.push_back(Fingerprint::Of(cell)); });
        }
      });
      if (!has_just_passed) Fail();
      return fingerprints;
    });
  }

  static void ForEachCell(ByteSpan bytes, auto visit) {
    for (size_t at = 0; at < bytes.size(); at += kCellSize)
      visit(bytes.subspan(at, std::min(kCellSize, bytes.size() - at)));
  }

  RuntimePtr runtime_;
  PassedCheck<Fingerprint> check_;
};

struct Polynomial {
  std::string_view name;
  uint32_t (*update)(ByteSpan, uint32_t);
};

class Crc32Source final : public CheckedWhole {
 public:
  Crc32Source(const SourcePtr& input, Polynomial polynomial, uint32_t crc, std::string what, Runtime& runtime)
      : CheckedWhole(input, runtime), polynomial_(polynomial), crc_(crc), what_(std::move(what)) {}

  Key identity() const override { return MakeKey(polynomial_.name, input().identity(), crc_); }
  Integrity integrity() const override { return std::max(Integrity::kCrc32, input().integrity()); }

 private:
  bool Passes(const Scan& scan) const override {
    uint32_t crc = 0;
    scan([&](ByteSpan bytes) { crc = polynomial_.update(bytes, crc); });
    return crc == crc_;
  }

  [[noreturn]] void Fail() const override {
    throw Error(kCorrupt, name(), fmt::format("{} fails its {} check", what_, polynomial_.name), kFetchAgain);
  }

  Polynomial polynomial_;
  uint32_t crc_;
  std::string what_;
};

[[noreturn]] void FailChunk(const HashedChunk& chunk, size_t index, const std::string& what) {
  throw Error(kCorrupt, chunk.file->name(),
              fmt::format("chunk {} of {} (bytes {} to {}) fails its SHA-256 check", index, what, chunk.extent.offset,
                          chunk.extent.end() - 1),
              kFetchAgain);
}

// A chunk that is too large to hold in memory as one block.
class LargeChunk final : public CheckedWhole {
 public:
  LargeChunk(const HashedChunk& chunk, size_t index, std::string what, Runtime& runtime)
      : CheckedWhole(Slice(chunk.file, chunk.extent), runtime), chunk_(chunk), index_(index), what_(std::move(what)) {}

  Key identity() const override { return MakeKey("sha256", input().identity(), chunk_.sha256); }

 private:
  bool Passes(const Scan& scan) const override {
    Sha256 hash;
    scan([&](ByteSpan bytes) { hash.Add(bytes); });
    return hash.Finish() == chunk_.sha256;
  }

  [[noreturn]] void Fail() const override { FailChunk(chunk_, index_, what_); }

  HashedChunk chunk_;
  size_t index_;
  std::string what_;
};

class Sha256Source final : public BlockSource {
 public:
  // Where a chunk starts, as a byte offset and a block number. `starts_` has an extra entry for the end of the last
  // chunk.
  struct Start {
    uint64_t offset = 0;
    uint64_t block = 0;
  };
  static constexpr uint64_t kBlockSize = 4 * kMiB;

  Sha256Source(std::vector<HashedChunk> chunks, std::vector<Start> starts, std::string what, Runtime& runtime)
      : BlockSource(starts.back().offset, CachePolicy::kIfRoom, runtime),
        chunks_(std::move(chunks)),
        starts_(std::move(starts)),
        what_(std::move(what)) {
    for (size_t index = 0; index < chunks_.size(); ++index) {
      if (chunks_[index].extent.size <= kBlockSize) continue;
      large_chunks_[index] = std::make_shared<LargeChunk>(chunks_[index], index, what_, runtime);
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
    if (const auto large = large_chunks_.find(index); large != large_chunks_.end()) {
      return large->second->Read({block.extent.offset - starts_[index].offset, block.extent.size}, options);
    }
    Bytes bytes = chunk.file->Read(chunk.extent, options);
    if (Sha256::Of(bytes.span()) != chunk.sha256) FailChunk(chunk, index, what_);
    return bytes;
  }

  // Hashes this chunk and the next together, which is faster than hashing them one by one. The next chunk is left alone
  // if it is cached or already being decoded.
  Bytes DecodeAhead(const Block& block, const ReadOptions& options) const override {
    const size_t index = ChunkAt(block.extent.offset);
    if (!CanHashTwoAtOnce() || index + 1 == chunks_.size() || large_chunks_.contains(index) ||
        large_chunks_.contains(index + 1))
      return Decode(block, options);
    std::optional<Bytes> own;
    const auto decode_both = [&] {
      const Bytes first = chunks_[index].file->Read(chunks_[index].extent, options);
      Bytes second = chunks_[index + 1].file->Read(chunks_[index + 1].extent, options);
      const auto [first_hash, second_hash] = Sha256OfBoth(first.span(), second.span());
      if (first_hash == chunks_[index].sha256) own = first;
      if (second_hash != chunks_[index + 1].sha256) FailChunk(chunks_[index + 1], index + 1, what_);
      return std::move(second).Compacted();
    };
    try {
      runtime().cache.Prefetch(KeyOf(BlockAt(block.extent.end()), options), PolicyFor(options), options.stop,
                               decode_both);
    } catch (const Error& failure) {
      failure.RethrowUnless(kDamage);  // Damage in the next chunk is reported when that chunk is read.
    }
    return own ? *std::move(own) : Decode(block, options);
  }

  std::vector<HashedChunk> chunks_;
  std::vector<Start> starts_;
  std::string what_;
  std::map<size_t, SourcePtr> large_chunks_;  // The chunks that span several blocks.
};

}  // namespace

SourcePtr CheckCrc32(SourcePtr input, uint32_t crc, std::string what, Runtime& runtime) {
  if (!runtime.verify) return input;
  return std::make_shared<Crc32Source>(input, Polynomial{"CRC-32", Crc32}, crc, std::move(what), runtime);
}

SourcePtr CheckCrc32c(SourcePtr input, uint32_t crc, std::string what, Runtime& runtime) {
  if (!runtime.verify) return input;
  return std::make_shared<Crc32Source>(input, Polynomial{"CRC-32C", Crc32c}, crc, std::move(what), runtime);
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
