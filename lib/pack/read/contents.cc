#include "pack/read/contents.h"

#include <fmt/core.h>

#include "pack/codec/difference.h"

namespace tensormount::pack {

Contents::Contents(FolderPtr folder, std::string name, const Folder& rest, bool salvage, Runtime& runtime)
    : folder_(std::move(folder)),
      file_name_(std::move(name)),
      runtime_(runtime),
      shards_(*folder_, file_name_, rest, salvage, runtime),
      bases_(manifest().base_files.size()) {
  for (const Chunk& chunk : manifest().chunks) costs_.push_back(chunk.has_reference() ? 0 : 1);
}

void Contents::Resolve(const FindBase& find_base, bool salvage) {
  std::set<std::string> causes;
  for (uint32_t chunk = 0; chunk < costs_.size(); ++chunk) {
    try {
      Resolve(chunk, kHighestCost, find_base);
    } catch (const Error& failure) {
      failure.RethrowUnless(kAbsentOrDamaged);
      if (!salvage) throw;
      if (causes.insert(failure.what()).second) runtime_.Warn(runtime_.Explain(failure));
    }
  }
}

// Returns more than `most` as soon as it knows the cost to be that.
int Contents::Resolve(uint32_t chunk, int most, const FindBase& find_base) {
  if (costs_[chunk] != 0) return costs_[chunk];
  if (most < 2) return 2;
  const Chunk& record = manifest().chunks[chunk];
  if (record.reference_file >= manifest().files.size() + bases_.size()) {
    FailReference(chunk, "refers to a file that is not listed", "pack the model again");
  }
  const auto [pack, file] = ResolveFile(record.reference_file, find_base);
  const ChunkList& list = pack->manifest().files[file].chunks;
  if (!record.reference().FitsIn(list.size())) {
    FailReference(chunk, "refers to bytes outside " + pack->shards_.name(), "pack the model again");
  }
  int cost = 1;
  for (uint64_t offset = record.reference_offset; offset < record.reference().end() && cost <= most;) {
    const Block block = list.At(offset);
    cost += pack->Resolve(list.numbers()[block.number], most - cost, find_base);
    offset = block.extent.end();
  }
  if (cost > most && most == kHighestCost) {
    FailReference(chunk, fmt::format("rests on itself, or on more than {} others", kHighestCost - 1),
                  "if one pack came from a backup, take its bases from there too; if a base has been packed anew, pack "
                  "each file of it on its own, and use those in its place");
  }
  if (cost <= most) costs_[chunk] = cost;
  return cost;
}

FileInPack Contents::ResolveFile(uint32_t number, const FindBase& find_base) {
  const std::vector<Manifest::File>& files = manifest().files;
  if (number < files.size()) return {this, files[number].link.value_or(number)};
  Base& base = bases_[number - files.size()];
  if (base.failure) std::rethrow_exception(base.failure);
  try {
    if (base.found.pack == nullptr) base.found = find_base(*this, manifest().base_files[number - files.size()]);
  } catch (const Error&) {
    base.failure = std::current_exception();  // A salvage would otherwise search again for each chunk.
    throw;
  }
  return base.found;
}

void Contents::FailReference(uint32_t chunk, std::string_view cause, const Remedy& remedy) const {
  throw Error(kMalformed, shards_.name(), fmt::format("chunk {} {}", chunk, cause), remedy);
}

std::optional<int> Contents::CostOf(uint32_t file, Extent extent) const {
  const ChunkList& list = manifest().files[file].chunks;
  int cost = 0;
  for (const Block& block : list.Over(extent)) {
    const int own = costs_[list.numbers()[block.number]];
    if (own == 0 || (cost += own) > kHighestCost) return std::nullopt;
  }
  return cost;
}

int Contents::HighestCost(uint32_t file, Extent unit) const {
  int highest = 0;
  for (uint64_t offset = unit.offset; offset < unit.end(); offset += kChunkSize) {
    highest = std::max(highest, CostOf(file, unit.Overlap({offset, kChunkSize})).value_or(kHighestCost));
  }
  return highest;
}

int Contents::LowestCost(const ChunkList& list, Extent extent) const {
  int lowest = kHighestCost;
  for (const Block& block : list.Over(extent)) lowest = std::min<int>(lowest, costs_[list.numbers()[block.number]]);
  return lowest;
}

Bytes Contents::Decode(uint32_t chunk, CheckLevel level, const ReadOptions& options, uint8_t* lent) const {
  const Chunk& record = manifest().chunks[chunk];
  const Bytes reference = record.has_reference() ? ReadReference(chunk, level, options) : Bytes();
  const bool is_stored = record.coding != Coding::Copy;
  std::optional<Bytes> bytes;
  if (is_stored && level < CheckLevel::kStoredSha256)
    bytes = DecodeAndCheck(record, level, shards_.ReadUnchecked(chunk, options), reference, lent);
  // After a failure too, since SHA-256 tells whether the stored bytes are to blame, and parity can then heal them.
  if (!bytes)
    bytes = DecodeAndCheck(record, level, is_stored ? shards_.Read(chunk, options) : Bytes(), reference, lent);
  if (!bytes) shards_.Fail(chunk, "does not decode to what was packed");
  return *std::move(bytes);
}

std::optional<Bytes> Contents::DecodeAndCheck(const Chunk& record, CheckLevel level, const Bytes& stored,
                                              const Bytes& reference, uint8_t* lent) const {
  const bool is_checked = level > CheckLevel::kNone;
  std::optional<Bytes> bytes = reference;
  if (record.is_difference()) bytes = DecodeDifference(stored.span(), reference.span(), lent);
  if (!record.has_reference()) {
    bytes = pack::Decode(stored, {record.coding, record.layout()}, record.size,
                         is_checked ? std::optional(record.fast_hash) : std::nullopt, lent);
  }
  if (!bytes || !is_checked || (record.coding == Coding::Fast && level == CheckLevel::kDecodedXxh3)) return bytes;
  if (FastHash(bytes->span()) != record.fast_hash) return std::nullopt;
  const bool may_rest_on_forgery = level == CheckLevel::kDecodedSha256 && record.has_reference() && !bases_.empty();
  if (may_rest_on_forgery && LeafHash(bytes->span()) != record.plain_hash) return std::nullopt;
  return bytes;
}

std::optional<FastChunk> Contents::OpenBlocks(uint32_t chunk, CheckLevel level, const ReadOptions& options) const {
  const Chunk& record = manifest().chunks[chunk];
  if (level >= CheckLevel::kStoredSha256 || costs_[chunk] == 0) return std::nullopt;
  if (record.coding == Coding::Copy) {
    // If it is just one other chunk, and their hashes agree, then that one's checks are its own.
    const auto [pack, list] = FindReferredFile(chunk);
    const Block block = list->At(record.reference_offset);
    const uint32_t other = list->numbers()[block.number];
    const bool is_same =
        block.extent == record.reference() && pack->manifest().chunks[other].fast_hash == record.fast_hash;
    return is_same ? pack->OpenBlocks(other, level, options) : std::nullopt;
  }
  if (record.coding != Coding::Fast) return std::nullopt;
  return FastChunk{[this, chunk, &options](Extent part) { return shards_.ReadPart(chunk, part, options); },
                   record.stored_size, record.size, record.layout(),
                   level > CheckLevel::kNone ? std::optional(record.fast_hash) : std::nullopt};
}

Bytes Contents::Read(const ChunkList& list, Extent extent, CheckLevel level, const ReadOptions& options) const {
  Pieces pieces;
  for (const Block& block : list.Over(extent)) {
    const Extent part = extent.Overlap(block.extent);
    pieces.push_back(
        Decode(list.numbers()[block.number], level, options).Part({part.offset - block.extent.offset, part.size}));
    ++runtime_.counters.blocks_decoded;
  }
  return Join(pieces);
}

Bytes Contents::ReadReference(uint32_t chunk, CheckLevel level, const ReadOptions& options) const {
  if (costs_[chunk] == 0)
    throw Error(kCorrupt, shards_.name(), "a base of it is missing or wrong", "restore that base");
  const auto [pack, list] = FindReferredFile(chunk);
  // The last check of what is decoded covers all that the references have added.
  return pack->Read(*list, manifest().chunks[chunk].reference(), std::min(level, CheckLevel::kStoredSha256), options);
}

std::pair<const Contents*, const ChunkList*> Contents::FindReferredFile(uint32_t chunk) const {
  const uint32_t number = manifest().chunks[chunk].reference_file;
  if (number < manifest().files.size()) return {this, &manifest().Target(number).chunks};
  const auto [pack, file] = bases_[number - manifest().files.size()].found;
  return {pack, &pack->manifest().files[file].chunks};
}

}  // namespace tensormount::pack
