#include "pack/packed_file.h"

#include <fmt/core.h>

#include "source/block_source.h"
#include "source/folder.h"

namespace tensormount::pack {
namespace {

using fb::pack::Chunk;

class PackedFile final : public BlockSource {
 public:
  PackedFile(std::shared_ptr<const Contents> pack, const fb::pack::File& file, std::vector<uint64_t> ends,
             Runtime& runtime)
      : BlockSource(ends.empty() ? 0 : ends.back(), CachePolicy::kIfReadAtRandom, runtime),
        pack_(std::move(pack)),
        file_(file),
        ends_(std::move(ends)) {}

  std::string name() const override { return JoinPath(pack_->name, file_.path()->str()); }
  Integrity integrity() const override { return runtime().verify ? Integrity::kSha256 : Integrity::kNone; }
  Key identity() const override {
    KeyBuilder key;
    key.Add("packed file").Add(pack_->header.sha256).Add(file_.path()->str());
    for (const SourcePtr& shard : pack_->shards) {
      if (!runtime().verify && shard) key.Add(shard->identity());
    }
    return key.Finish();
  }
  // By content, so that packs share entries. But only checked bytes may enter so.
  Key KeyOf(const Block& block, const ReadOptions&) const override {
    const Chunk& chunk = ChunkOf(block);
    if (!runtime().verify) {
      return MakeKey("unchecked chunk", ShardOf(block).identity(), pack_->header.sha256, chunk.offset(),
                     NumberOf(block));
    }
    return MakeKey("pack chunk", DigestOf(chunk.sha256()), static_cast<int>(chunk.codec()), chunk.planes(),
                   chunk.rotated(), chunk.size(), chunk.decoded_hash());
  }

 private:
  uint32_t NumberOf(const Block& block) const { return file_.chunks()->Get(block.number); }
  const Chunk& ChunkOf(const Block& block) const { return *pack_->manifest().chunks()->Get(NumberOf(block)); }

  const Source& ShardOf(const Block& block) const {
    const Chunk& chunk = ChunkOf(block);
    const SourcePtr& shard = pack_->shards[chunk.shard()];
    if (shard && Extent{chunk.offset(), chunk.stored_size()}.FitsIn(shard->size())) return *shard;
    throw CheckError(pack_->name, fmt::format("shard {} is missing or cut short", chunk.shard()),
                     "restore it from another copy");
  }

  Block BlockAt(uint64_t offset) const override {
    const size_t number = std::ranges::upper_bound(ends_, offset) - ends_.begin();
    const uint64_t start = number == 0 ? 0 : ends_[number - 1];
    return {number, {start, ends_[number] - start}};
  }

  Bytes Decode(const Block& block, const ReadOptions& options) const override {
    const Chunk& chunk = ChunkOf(block);
    const Source& shard = ShardOf(block);
    const auto fail = [&](std::string_view cause) {
      throw CheckError(shard.name(),
                       fmt::format("chunk {} (bytes {} to {}) {}", NumberOf(block), chunk.offset(),
                                   chunk.offset() + chunk.stored_size() - 1, cause),
                       RestoreOrSalvage());
    };
    const Bytes stored = shard.Read({chunk.offset(), chunk.stored_size()}, options);
    if (runtime().verify && Sha256::Of(stored.span()) != DigestOf(chunk.sha256())) fail("fails its SHA-256 check");
    std::optional<Bytes> bytes = pack::Decode(stored, {chunk.codec(), {chunk.planes(), chunk.rotated()}}, chunk.size());
    if (!bytes || (runtime().verify && FastHash(bytes->span()) != chunk.decoded_hash())) {
      fail("does not decode to what was packed");
    }
    return *std::move(bytes);
  }

  std::shared_ptr<const Contents> pack_;
  const fb::pack::File& file_;
  std::vector<uint64_t> ends_;
};

}  // namespace

SourcePtr OpenPackedFile(std::shared_ptr<const Contents> pack, const fb::pack::File& file, std::vector<uint64_t> ends,
                         Runtime& runtime) {
  return std::make_shared<PackedFile>(std::move(pack), file, std::move(ends), runtime);
}

}  // namespace tensormount::pack
