#include "pack/write/assembler.h"

#include <fmt/core.h>

#include "base/wording.h"
#include "pack/format/parity.h"

namespace tensormount::pack {

uint64_t RoomForManifest(const Manifest& worst_case, const std::string& name) {
  constexpr uint64_t kForFeaturesAndAlignment = 256;
  uint64_t data_size = kGapSize;
  uint64_t largest = kGapSize;
  for (const Chunk& chunk : worst_case.chunks) {
    data_size += chunk.stored_size;
    largest = std::max<uint64_t>(largest, chunk.stored_size);
  }
  // Find an upper bound on the number of shards. A new shard is started only when the next chunk does not fit, so any
  // two consecutive shards together hold more than one full shard's worth. On average, then, shards are at least half
  // full, which explains the factor of 2.
  const uint64_t stream_size =
      data_size + ParityLayout(data_size, worst_case.parity).size() + kMiB / 8 * worst_case.parity;
  const uint64_t max_shards =
      worst_case.shard_limit == 0
          ? 1
          : 2 * stream_size /
                    std::max(worst_case.shard_limit - std::min(worst_case.shard_limit, 2 * sizeof(Header)), largest) +
                6;
  const uint64_t room =
      RoundUp(Serialise(worst_case).size() + max_shards * sizeof(uint64_t) + kForFeaturesAndAlignment, 8);
  if (room > kLargestManifest) {
    throw Error(kUnsupported, name, "its manifest would be over 1 GiB", "pack the folder in several parts");
  }
  if (const uint64_t least = 2 * sizeof(Header) + std::max(room, largest);
      worst_case.shard_limit != 0 && worst_case.shard_limit < least) {
    throw Error(kUsage, name, "a shard must hold a whole chunk, or the manifest",
                {"give ", Term::kShardSizeOption, fmt::format(" at least {}K", DivideUp(least, kKiB))});
  }
  return room;
}

Assembler::Assembler(Manifest& manifest, uint64_t manifest_room, const StagedOutput& output)
    : manifest_(manifest), manifest_room_(manifest_room), output_(output) {
  manifest_.shards.clear();
  StartShard();
}

uint64_t Assembler::Room() const {
  const uint64_t limit = manifest_.shard_limit == 0 ? kMaxSize : manifest_.shard_limit;
  return limit - manifest_.shards.back().payload.end() - sizeof(Header);
}

void Assembler::StartShard() {
  const std::string suffix = SuffixOf(manifest_.shards.size());
  manifest_.shards.push_back({.suffix = suffix, .payload = {sizeof(Header) + (suffix.empty() ? manifest_room_ : 0)}});
  stream_starts_.push_back(stream_size_);
  current_.emplace(output_.Create(output_.name() + suffix));
}

uint64_t Assembler::Extend(uint64_t size) {
  stream_size_ += size;
  Extent& payload = manifest_.shards.back().payload;
  const uint64_t offset = payload.end();
  payload.size += size;
  return offset;
}

void Assembler::Add(Chunk& chunk, ByteSpan stored) {
  if (chunk.coding == Coding::Copy) return;
  if (stored.size() > Room()) StartShard();
  chunk.shard = manifest_.shards.size() - 1;
  chunk.offset = Extend(stored.size());
  current_->WriteAt(chunk.offset, stored);
  sync_.NoteWritten(*current_, {chunk.offset, stored.size()});
}

void Assembler::AddGap() {
  // An upper bound on the size of the rest of the pack: the gap, the spare model headers, the parity and the manifest.
  uint64_t tail_size = kGapSize;
  for (const Manifest::File& file : manifest_.files) {
    for (const Extent range : file.header_ranges) tail_size += range.size;
  }
  tail_size += ParityLayout(stream_size_ + tail_size, manifest_.parity).size() + manifest_room_;
  if (manifest_.shards.size() > 1 || tail_size > Room()) StartShard();
  manifest_.gap = stream_size_;
  current_->WriteAt(Extend(kGapSize), AsBytes(std::string(kGapSize, '\0')));
}

void Assembler::ForEachPart(Extent extent, const std::function<void(const File&, Extent)>& visit) const {
  for (uint64_t offset = extent.offset; offset < extent.end();) {
    const size_t index = std::ranges::upper_bound(stream_starts_, offset) - stream_starts_.begin() - 1;
    const Manifest::Shard& shard = manifest_.shards[index];
    const Extent part =
        shard.payload.Overlap({shard.payload.offset + offset - stream_starts_[index], extent.end() - offset});
    visit(output_.Reopen(output_.name() + shard.suffix), part);
    offset += part.size;
  }
}

void Assembler::AddParity() {
  const ParityLayout layout(manifest_.data_size, manifest_.parity);
  for (uint64_t left = layout.size(); left > 0;) {
    if (Room() == 0) StartShard();
    const uint64_t size = std::min(left, Room());
    Extend(size);
    left -= size;
  }
  const auto read = [&](Extent extent) {
    output_.ThrowIfStopped();
    Pieces pieces;
    ForEachPart(extent, [&](const File& file, Extent part) { pieces.push_back(file.Read(part)); });
    return Join(pieces);
  };
  layout.Encode(read, [&](uint64_t offset, ByteSpan records) {
    ForEachPart({offset, records.size()}, [&](const File& file, Extent part) {
      file.WriteAt(part.offset, records.first(part.size));
      records = records.subspan(part.size);
    });
  });
}

// The headers are written last, so that an unfinished file is never mistaken for a pack.
InterimSuffixes Assembler::Finish() {
  manifest_.data_size = stream_size_;
  AddParity();
  if (manifest_room_ > Room()) StartShard();
  current_.reset();
  std::string manifest = Serialise(manifest_);
  if (manifest.size() > manifest_room_) throw std::logic_error("the pack's manifest outgrew its place");
  manifest.resize(manifest_room_);
  Header header{.manifest_size = static_cast<uint32_t>(manifest_room_),
                .shard_count = static_cast<uint32_t>(manifest_.shards.size()),
                .sha256 = Sha256::Of(AsBytes(manifest))};
  InterimSuffixes interim_suffixes;
  for (const Manifest::Shard& shard : manifest_.shards) {
    const StagedOutput::NewFile file = output_.Reopen(output_.name() + shard.suffix);
    uint64_t end = shard.payload.end();
    if (header.shard == 0) file.WriteAt(sizeof header, AsBytes(manifest));
    if (header.shard + 1 == header.shard_count) {
      file.WriteAt(end, AsBytes(manifest));
      end += manifest.size();
    }
    for (const uint64_t offset : {end, uint64_t{0}}) {
      file.WriteAt(offset, std::bit_cast<std::array<uint8_t, sizeof header>>(header));
    }
    if (header.shard > 0) interim_suffixes[shard.suffix] = shard.suffix + InterimSuffix(header);
    ++header.shard;
  }
  sync_.Finish();
  return interim_suffixes;
}

}  // namespace tensormount::pack
