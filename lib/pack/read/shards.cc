#include "pack/read/shards.h"

#include <fmt/core.h>

#include "base/threads.h"
#include "base/wording.h"
#include "pack/read/find_manifest.h"

namespace tensormount::pack {

Shards::Shards(const Folder& folder, const std::string& name, const Folder& rest, bool salvage, Runtime& runtime)
    : runtime_(runtime),
      name_(folder.Describe(name)),
      manifest_(FindManifest(folder, name, rest, runtime)),
      shards_(manifest_.shards.size()),
      stream_starts_(1),
      is_salvage_(salvage) {
  for (const Manifest::Shard& shard : manifest_.shards) {
    stream_starts_.push_back(stream_starts_.back() + shard.payload.size);
  }
  ParallelFor(shards_.size(), runtime.threads, [&](size_t index) {
    shards_[index] = Find(index, index == 0 ? folder : rest, name + manifest_.shards[index].suffix);
  });
  if (!salvage) RequireNoLoss();
}

Shards::ShardFile Shards::Find(uint32_t index, const Folder& folder, const std::string& name) const {
  const Manifest::Shard& expected = manifest_.shards[index];
  const std::string shown = folder.Describe(name);
  for (const std::string& candidate : {name, name + InterimSuffix(expected.header)}) {
    if (!folder.Find(candidate)) continue;
    const SourcePtr file = folder.Open(candidate);
    if (ReadHeader(*file, End::kFront) != expected.header && ReadHeader(*file, End::kBack) != expected.header) continue;
    if (file->size() >= expected.payload.end()) return {file, file->name()};
    const std::string cause = fmt::format("it is cut short: {} of {} bytes", file->size(), expected.size);
    return {file, file->name(), Loss{kMalformed, cause, RestoreOrSalvage()}};
  }
  if (!folder.Find(name)) {
    return {nullptr, shown, Loss{kAbsent, fmt::format("shard {} of the pack is missing", index), FetchMissingShard()}};
  }
  return {nullptr, shown,
          Loss{kMalformed, fmt::format("this is not shard {} of {}", index, name_),
               "check that it has not been swapped with another"}};
}

void Shards::RequireNoLoss() const {
  std::vector<Extent> lost;
  const ShardFile* first = nullptr;
  for (size_t index = 0; index < shards_.size(); ++index) {
    const ShardFile& shard = shards_[index];
    if (!shard.loss) continue;
    const Extent payload = manifest_.shards[index].payload;
    const uint64_t kept = shard.file ? payload.Overlap({0, shard.file->size()}).size : 0;
    lost.push_back({stream_starts_[index] + kept, payload.size - kept});
    if (first == nullptr) first = &shard;
  }
  if (first == nullptr) return;
  const bool is_harmless = header().version > 1 && (lost.front().offset >= manifest_.gap || parity().Covers(lost));
  if (!is_harmless) throw Error(first->loss->kind, first->name, first->loss->cause, first->loss->remedy);
  for (uint32_t index = 0; index < shards_.size(); ++index) {
    if (shards_[index].loss) RecordRecovery(index, LossOf(index, RemedyForRedundancy()));
  }
}

std::vector<ModelFile> Shards::files() const {
  std::vector<ModelFile> files;
  for (const ShardFile& shard : shards_) {
    if (shard.file) files.push_back({shard.name, shard.file->size(), shard.file});
  }
  return files;
}

Bytes Shards::Read(uint32_t chunk, const ReadOptions& options) const try {
  return ReadChecked(chunk, options);
} catch (const Error& damage) {
  damage.RethrowUnless(kDamage);
  return Heal(chunk, options);
}

Bytes Shards::ReadUnchecked(uint32_t chunk, const ReadOptions& options) const try {
  return ReadPart(chunk, {0, manifest_.chunks[chunk].stored_size}, options);
} catch (const Error& damage) {
  damage.RethrowUnless(kDamage);
  return Heal(chunk, options);
}

Bytes Shards::ReadPart(uint32_t chunk, Extent part, const ReadOptions& options) const {
  const Chunk& record = manifest_.chunks[chunk];
  return ReadFrom(record.shard, {record.offset + part.offset, part.size}, options);
}

Bytes Shards::Heal(uint32_t chunk, const ReadOptions& options) const {
  const Chunk& record = manifest_.chunks[chunk];
  const uint64_t start = stream_starts_[record.shard] + record.offset - manifest_.shards[record.shard].payload.offset;
  const std::optional<Bytes> healed =
      parity().Heal({start, record.stored_size}, [&](Extent extent) { return ReadStream(extent, options); });
  if (!healed || !Matches(record, *healed)) throw;
  NoteHealed(chunk);
  return *healed;
}

void Shards::Fail(uint32_t chunk, std::string_view cause) const { throw DamageTo(chunk, cause, RestoreOrSalvage()); }

void Shards::NoteHealed(uint32_t chunk) const {
  const uint32_t shard = manifest_.chunks[chunk].shard;
  // RecordRecovery would tell the user that "no data is lost". That may be false if the pack was opened for salvage
  // with this shard missing or truncated, because the shard's other chunks may be unrecoverable. The caller reports
  // those chunks when it fails to read them.
  if (shards_[shard].loss && is_salvage_) return;
  RecordRecovery(shard, shards_[shard].loss ? LossOf(shard, RemedyForRedundancy())
                                            : DamageTo(chunk, "is damaged", RemedyForRedundancy()));
}

void Shards::RecordRecovery(uint32_t shard, const Error& damage) const {
  const std::string message = runtime_.Explain(damage);
  const Lock lock(mutex_);
  healed_.insert(message);
  if (warned_shards_.insert(shard).second && runtime_.options.warns_of_healing) runtime_.Warn(message);
}

std::vector<std::string> Shards::healed() const {
  const Lock lock(mutex_);
  return {healed_.begin(), healed_.end()};
}

Bytes Shards::ReadFrom(uint32_t shard, Extent extent, const ReadOptions& options) const {
  const SourcePtr& file = shards_[shard].file;
  if (!file || !extent.FitsIn(file->size())) throw LossOf(shard, "restore it from another copy");
  return file->Read(extent, options);
}

Bytes Shards::ReadStream(Extent extent, const ReadOptions& options) const {
  Pieces pieces;
  for (uint64_t offset = extent.offset; offset < extent.end(); offset += pieces.back().size()) {
    const size_t shard = std::ranges::upper_bound(stream_starts_, offset) - stream_starts_.begin() - 1;
    const uint64_t within = manifest_.shards[shard].payload.offset + offset - stream_starts_[shard];
    pieces.push_back(ReadFrom(shard, {within, std::min(extent.end(), stream_starts_[shard + 1]) - offset}, options));
  }
  return Join(pieces);
}

Bytes Shards::ReadChecked(uint32_t chunk, const ReadOptions& options) const {
  const Chunk& record = manifest_.chunks[chunk];
  Bytes stored = ReadFrom(record.shard, record.stored(), options);
  if (!Matches(record, stored)) Fail(chunk, "fails its SHA-256 check");
  return stored;
}

bool Shards::Matches(const Chunk& chunk, const Bytes& stored) const {
  return chunk.stored_hash == (header().version == 1 ? Sha256::Of(stored.span()) : LeafHash(stored.span()));
}

Error Shards::LossOf(uint32_t shard, const Remedy& remedy) const {
  return {kCorrupt, shards_[shard].name, shards_[shard].loss.value().cause, remedy};
}

Error Shards::DamageTo(uint32_t chunk, std::string_view cause, const Remedy& remedy) const {
  const Chunk& record = manifest_.chunks[chunk];
  const std::string place =
      record.stored_size == 0 ? "" : fmt::format(" (bytes {} to {})", record.offset, record.stored().end() - 1);
  return {kCorrupt, shards_[record.shard].name, fmt::format("chunk {}{} {}", chunk, place, cause), remedy};
}

Remedy Shards::RemedyForRedundancy() const {
  if (header().version == 1) return {"no data is lost, so pack it again: ", Term::kRepackCommand};
  return {"no data is lost, and ", Term::kRepairCommand, " fixes it"};
}

}  // namespace tensormount::pack
