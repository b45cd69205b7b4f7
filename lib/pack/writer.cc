#include "pack/writer.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <unordered_map>

#include "base/text.h"
#include "base/threads.h"
#include "pack/codec.h"
#include "pack/header.h"

namespace tensormount::pack {
namespace {

using fb::pack::Chunk;

constexpr uint64_t kChunkSize = kMiB;
constexpr uint64_t kSmallRegion = 16 * kKiB;
constexpr uint64_t kLargestPadding = 512;

struct Piece {
  size_t file;
  Region region;
};

// Regions that cover the file end to end.
std::vector<Region> Tile(const FileToPack& file) {
  std::vector<Region> tensors = file.tensors;
  std::ranges::stable_sort(tensors, {}, &Region::extent);
  std::vector<Region> tiles;
  uint64_t end = 0;
  const auto extend_to = [&](uint64_t offset, const DType* dtype) {
    if (offset > end) tiles.push_back({{end, offset - end}, dtype});
    end = std::max(end, offset);
  };
  for (const Region& tensor : tensors) {
    extend_to(tensor.extent.offset, nullptr);
    extend_to(tensor.extent.end(), tensor.dtype);
  }
  extend_to(file.content->size(), nullptr);
  return tiles;
}

// A large tensor starts a chunk, so that it is the same chunks in any pack. Small neighbours share one.
std::vector<Piece> CutIntoChunks(const std::vector<FileToPack>& files) {
  std::vector<Piece> pieces;
  for (size_t index = 0; index < files.size(); ++index) {
    if (files[index].same_as) continue;
    bool last_is_open = false;
    for (const Region& tile : Tile(files[index])) {
      const bool is_small = tile.extent.size < kSmallRegion;
      if (is_small && last_is_open && pieces.back().region.extent.size + tile.extent.size <= kChunkSize) {
        Region& last = pieces.back().region;
        if (last.dtype == nullptr) last.dtype = tile.dtype;
        last.extent.size += tile.extent.size;
        continue;
      }
      for (uint64_t offset = tile.extent.offset; offset < tile.extent.end(); offset += kChunkSize) {
        pieces.push_back({index, {Extent{offset, kChunkSize}.Overlap(tile.extent), tile.dtype}});
      }
      last_is_open = is_small && (tile.dtype != nullptr || tile.extent.size < kLargestPadding);
    }
  }
  return pieces;
}

fb::pack::Hash HashOf(const Digest& digest) { return fb::pack::Hash(flatbuffers::make_span(digest)); }

class Assembler {
 public:
  Assembler(const std::vector<FileToPack>& files, const std::vector<std::string>& folders,
            const std::vector<Piece>& pieces, std::optional<uint64_t> shard_size, const StagedOutput& output)
      : files_(files),
        folders_(folders),
        limit_(shard_size.value_or(kMaxSize)),
        output_(output),
        lists_(files.size()),
        first_(output.Create(output.name())) {
    ReserveManifest(pieces);
    shards_.push_back({.size = sizeof(Header) + manifest_size_});
  }

  // Returns how many bytes that added: none if the pack has the chunk already.
  uint64_t Add(size_t file, Chunk chunk, ByteSpan stored) {
    const Key key = MakeKey("", DigestOf(chunk.sha256()), static_cast<int>(chunk.codec()), chunk.planes(),
                            chunk.rotated(), chunk.size());
    const auto [known, is_new] = numbers_.try_emplace(key, chunks_.size());
    lists_[file].push_back(known->second);
    if (!is_new) return 0;
    if (shards_.back().size + stored.size() + sizeof(Header) + (shards_.size() == 1 ? manifest_size_ : 0) > limit_) {
      StartShard();
    }
    Shard& shard = shards_.back();
    const File& out = later_ ? *later_ : first_;
    out.WriteAt(shard.size, stored);
    // The disk starts now on what the final sync would wait for.
    sync_file_range(out.descriptor(), static_cast<off_t>(shard.size), std::ssize(stored), SYNC_FILE_RANGE_WRITE);
    chunks_.emplace_back(chunk.sha256(), chunk.decoded_hash(), shard.size, shards_.size() - 1, stored.size(),
                         chunk.size(), chunk.codec(), chunk.planes(), chunk.rotated());
    shard.size += stored.size();
    hashes_.Add(DigestOf(chunk.sha256()));
    return stored.size();
  }

  // The headers come last, so until now nothing looks like a pack.
  std::map<std::string, std::string> Finish() {
    EndShard();
    const uint64_t end = std::exchange(shards_.front().size, shards_.front().size + manifest_size_ + sizeof(Header));
    std::string manifest = Manifest();
    if (manifest.size() > manifest_size_) throw std::logic_error("the pack's manifest outgrew its place");
    manifest.resize(manifest_size_);
    for (const uint64_t offset : {end, uint64_t{sizeof(Header)}}) first_.WriteAt(offset, AsBytes(manifest));
    WriteHeaders(first_, {.manifest_size = manifest_size_, .sha256 = Sha256::Of(AsBytes(manifest))},
                 end + manifest_size_);
    std::map<std::string, std::string> interim_suffixes;
    for (const Shard& shard : std::span(shards_).subspan(1))
      interim_suffixes[shard.suffix] = shard.suffix + InterimSuffix(shard.sha256);
    return interim_suffixes;
  }

 private:
  struct Shard {
    std::string suffix;
    uint64_t size = 0;
    Digest sha256{};
  };

  // Its first copy comes before the chunks, so it gets the room it would need if none were equal or shrank.
  void ReserveManifest(const std::vector<Piece>& pieces) {
    uint64_t total = 0;
    std::vector<uint64_t> counts(files_.size());
    for (const Piece& piece : pieces) {
      total += piece.region.extent.size;
      ++counts[piece.file];
    }
    uint64_t references = 0;
    for (size_t index = 0; index < files_.size(); ++index) references += counts[files_[index].same_as.value_or(index)];
    const uint64_t most_shards =
        1 + (limit_ == kMaxSize ? 0 : std::min<uint64_t>(pieces.size(), 2 * total / limit_ + 2));
    manifest_size_ = RoundUp(
        Manifest().size() + pieces.size() * sizeof(Chunk) + references * sizeof(uint32_t) + most_shards * 96 + 64, 8);
    uint64_t least = 2 * (sizeof(Header) + manifest_size_);
    for (const Piece& piece : pieces) least = std::max(least, 2 * sizeof(Header) + piece.region.extent.size);
    if (limit_ < least) {
      throw UsageError(output_.name(), "a shard must hold a whole chunk, and the first both manifests",
                       {"give ", Term::kShardSizeOption, fmt::format(" at least {}K", DivideUp(least, kKiB))});
    }
  }

  static void WriteHeaders(const File& file, const Header& header, uint64_t end) {
    for (const uint64_t offset : {end, uint64_t{0}}) {
      file.WriteAt(offset, std::bit_cast<std::array<uint8_t, sizeof header>>(header));
    }
  }

  void StartShard() {
    EndShard();
    shards_.push_back({fmt::format(".{:03}", shards_.size()), sizeof(Header)});
    later_.emplace(output_.Create(output_.name() + shards_.back().suffix));
  }

  void EndShard() {
    Shard& shard = shards_.back();
    shard.sha256 = std::exchange(hashes_, {}).Finish();
    if (!later_) return;
    WriteHeaders(*later_, {.shard = static_cast<uint32_t>(shards_.size() - 1), .sha256 = shard.sha256}, shard.size);
    shard.size += sizeof(Header);
  }

  std::string Manifest() const {
    flatbuffers::FlatBufferBuilder builder;
    std::vector<flatbuffers::Offset<fb::pack::File>> files;
    for (size_t index = 0; index < files_.size(); ++index) {
      const auto path = builder.CreateString(files_[index].path);
      files.push_back(
          fb::pack::CreateFile(builder, path, builder.CreateVector(lists_[files_[index].same_as.value_or(index)])));
    }
    std::vector<flatbuffers::Offset<flatbuffers::String>> folders;
    for (const std::string& folder : folders_) folders.push_back(builder.CreateString(folder));
    std::vector<flatbuffers::Offset<fb::pack::Shard>> shards;
    for (const Shard& shard : shards_) {
      const fb::pack::Hash hash = HashOf(shard.sha256);
      shards.push_back(fb::pack::CreateShardDirect(builder, shard.suffix.c_str(), shard.size, &hash));
    }
    builder.Finish(fb::pack::CreateManifestDirect(builder, &files, &folders, &chunks_, &shards));
    return std::string(AsText({builder.GetBufferPointer(), builder.GetSize()}));
  }

  const std::vector<FileToPack>& files_;
  const std::vector<std::string>& folders_;
  const uint64_t limit_;
  const StagedOutput& output_;
  uint64_t manifest_size_ = 0;
  std::vector<std::vector<uint32_t>> lists_;  // Each file's chunks.
  std::vector<Chunk> chunks_;
  std::unordered_map<Key, uint32_t, KeyHash> numbers_;
  std::vector<Shard> shards_;
  StagedOutput::NewFile first_;
  std::optional<StagedOutput::NewFile> later_;
  Sha256 hashes_;  // Of the current shard's chunks.
};

}  // namespace

Written WritePack(const std::vector<FileToPack>& files, const std::vector<std::string>& folders,
                  std::optional<uint64_t> shard_size, const StagedOutput& output, Job& job) {
  const std::vector<Piece> pieces = CutIntoChunks(files);
  Assembler assembler(files, folders, pieces, shard_size, output);
  Savings savings;
  ParallelInOrder(pieces.size(), job.threads, [&](size_t index) -> OrderedStep {
    const Piece& piece = pieces[index];
    const Bytes bytes = files[piece.file].content->Read(piece.region.extent, job.read);
    const Encoded encoded = Encode(bytes, piece.region.dtype);
    const Chunk chunk(HashOf(Sha256::Of(encoded.stored.span())), FastHash(bytes.span()), 0, 0, 0, bytes.size(),
                      encoded.encoding.codec, encoded.encoding.layout.width, encoded.encoding.layout.rotated);
    return [&, &piece = piece, chunk, stored = encoded.stored] {
      Saving& saving = savings[piece.region.dtype != nullptr ? piece.region.dtype->name : "other"];
      saving.stored += assembler.Add(piece.file, chunk, stored.span());
      saving.original += chunk.size();
      job.done_bytes += chunk.size();
    };
  });
  return {savings, assembler.Finish()};
}

}  // namespace tensormount::pack
