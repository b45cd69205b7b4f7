#include "pack/read/contents.h"

#include <fmt/core.h>

#include "pack/codec/difference.h"
#include "pack/read/plain_base.h"

namespace tensormount::pack {

uint64_t ReferredFile::size() const { return plain ? plain->size() : pack->manifest().files[file].chunks.size(); }

std::string ReferredFile::name() const { return pack != nullptr ? pack->shards().name() : plain->name(); }

Bytes ReferredFile::Read(Extent extent, CheckLevel level, const ReadOptions& options) const {
  Pieces pieces;
  for (uint64_t offset = extent.offset; offset < extent.end(); offset += pieces.back().size())
    pieces.push_back(ReadSome({offset, extent.end() - offset}, level, options, kLargestChunk));
  return Join(pieces);
}

Bytes ReferredFile::ReadSome(Extent extent, CheckLevel level, const ReadOptions& options, uint64_t enough) const {
  if (plain) return plain->Read(extent.Overlap({extent.offset, enough}), options.WithoutDamageHandler());
  const ChunkList& list = pack->manifest().files[file].chunks;
  const Block block = list.At(extent.offset);
  const Extent part{extent.offset - block.extent.offset, extent.Overlap(block.extent).size};
  return pack->DecodeSome(list.numbers()[block.number], part, enough, level, options);
}

Contents::Contents(FolderPtr folder, std::string name, const Folder& rest, bool salvage, Runtime& runtime)
    : folder_(std::move(folder)),
      file_name_(std::move(name)),
      runtime_(runtime),
      shards_(*folder_, file_name_, rest, salvage, runtime),
      bases_(manifest().base_files.size()) {
  for (const Chunk& chunk : manifest().chunks) depths_.push_back(chunk.stands_alone() ? 1 : 0);
}

void Contents::Resolve(const FindBase& find_base, bool salvage) {
  std::set<std::string> causes;
  for (uint32_t chunk = 0; chunk < depths_.size(); ++chunk) {
    try {
      if (Resolve(chunk, kMaxChainDepth, find_base)) continue;
      FailReference(chunk, "depends on itself, or on too long a chain of other chunks",
                    "if one pack came from a backup, take its bases from there too; if a base has been repacked, "
                    "extract its files, and put those beside this pack in its place");
    } catch (const Error& failure) {
      failure.RethrowUnless(kAbsentOrDamaged);
      if (!salvage) throw;
      unresolved_.emplace(chunk, failure);
      if (causes.insert(failure.what()).second) runtime_.Warn(runtime_.Explain(failure));
    }
  }
}

std::optional<int> Contents::Resolve(uint32_t chunk, int limit, const FindBase& find_base) {
  limit = std::min(limit, manifest().max_depth());
  if (depths_[chunk] != 0) return depths_[chunk] <= limit ? std::optional<int>(depths_[chunk]) : std::nullopt;
  const Chunk& record = manifest().chunks[chunk];
  const int own = record.is_predicted() ? kDepthOfPrediction : 1;
  if (own >= limit) return std::nullopt;
  // Compute the chain depth. For a delta, the depths of the chunks that it depends on are added up. For a predicted
  // chunk, only the highest of them counts.
  int needed = 0;
  PredictionWork work;
  for (const Reference& reference : manifest().ReferencesOf(record)) {
    const ReferredFile file = ResolveFile(chunk, reference, find_base);
    if (file.plain) work.Add(reference.extent.size);
    for (uint64_t offset = reference.extent.offset;
         !file.plain && offset < reference.extent.end() && work.is_allowed();) {
      const ChunkList& list = file.pack->manifest().files[file.file].chunks;
      const Block block = list.At(offset);
      const int left = limit - own - (record.is_predicted() ? 0 : needed);
      const std::optional<int> depth = file.pack->Resolve(list.numbers()[block.number], left, find_base);
      if (!depth) return std::nullopt;
      needed = record.is_predicted() ? std::max(needed, *depth) : needed + *depth;
      if (record.is_predicted()) work.Add(block.extent.size);
      offset = block.extent.end();
    }
  }
  if (!work.is_allowed()) FailReference(chunk, "is predicted from too much data", "pack the model again");
  depths_[chunk] = own + std::max(needed, 1);
  return depths_[chunk];
}

ReferredFile Contents::ResolveFile(uint32_t chunk, const Reference& reference, const FindBase& find_base) {
  const size_t own_files = manifest().files.size();
  if (reference.file >= own_files + bases_.size())
    FailReference(chunk, "refers to a file that is not listed", "pack the model again");
  if (reference.file >= own_files) {
    Base& base = bases_[reference.file - own_files];
    if (base.failure) std::rethrow_exception(base.failure);
    try {
      if (!base.found.is_found()) base.found = find_base(*this, manifest().base_files[reference.file - own_files]);
    } catch (const Error&) {
      // Remember that this base could not be opened. When the caller is salvaging a damaged pack, Resolve continues
      // after errors, and must not repeat the failed search for every chunk.
      base.failure = std::current_exception();
      throw;
    }
  }
  ReferredFile file = FileNumbered(reference.file);
  if (!reference.extent.FitsIn(file.size()))
    FailReference(chunk, "refers to bytes outside " + file.name(), "pack the model again");
  return file;
}

void Contents::FailReference(uint32_t chunk, std::string_view cause, const Remedy& remedy) const {
  throw Error(kMalformed, shards_.name(), fmt::format("chunk {} {}", chunk, cause), remedy);
}

std::optional<int> Contents::DepthOf(uint32_t file, Extent extent) const {
  const ChunkList& list = manifest().files[file].chunks;
  int depth = 0;
  int limit = kDepthOfPrediction;
  for (const Block& block : list.Overlapping(extent)) {
    const int own = depths_[list.numbers()[block.number]];
    if (own == 0) return std::nullopt;
    if (own > kDepthOfPrediction) limit = kMaxChainDepth;
    depth += own;
  }
  return depth <= limit ? std::optional(depth) : std::nullopt;
}

int Contents::HighestDepth(uint32_t file, Extent unit) const {
  int highest = 0;
  for (uint64_t offset = unit.offset; offset < unit.end(); offset += kChunkSize) {
    highest = std::max(highest, DepthOf(file, unit.Overlap({offset, kChunkSize})).value_or(kMaxChainDepth));
  }
  return highest;
}

int Contents::LowestDepth(const ChunkList& list, Extent extent) const {
  int lowest = kMaxChainDepth;
  for (const Block& block : list.Overlapping(extent))
    lowest = std::min<int>(lowest, depths_[list.numbers()[block.number]]);
  return lowest;
}

Bytes Contents::Decode(uint32_t chunk, CheckLevel level, const ReadOptions& options, uint8_t* destination) const {
  if (depths_[chunk] == 0) FailUnresolved(chunk);
  const Chunk& record = manifest().chunks[chunk];
  const bool is_stored = record.coding != Coding::Copy;
  std::optional<Bytes> bytes;
  if (is_stored && level < CheckLevel::kStoredSha256)
    bytes = DecodeAndCheck(record, level, shards_.ReadUnchecked(chunk, options), options, destination);
  // This also runs if the XXH3-only attempt above failed. Shards::Read checks the stored bytes with SHA-256, and
  // repairs them from parity if they are damaged.
  if (!bytes)
    bytes = DecodeAndCheck(record, level, is_stored ? shards_.Read(chunk, options) : Bytes(), options, destination);
  if (!bytes) FailDecoding(chunk);
  return *std::move(bytes);
}

// Always throws kCorrupt, because `extract --keep-going` handles that kind by writing zeros for the chunk
// and continuing.
void Contents::FailUnresolved(uint32_t chunk) const {
  if (const auto cause = unresolved_.find(chunk); cause != unresolved_.end()) throw cause->second.WithKind(kCorrupt);
  throw Error(kCorrupt, shards_.name(), "one of its bases is missing or wrong", "restore that base");
}

// Reports a chunk that decoded to the wrong bytes. Its stored bytes, and any data that it read from other packs, have
// already passed their checks. So if the chunk depends on an ordinary, unpacked file, that file must have changed.
void Contents::FailDecoding(uint32_t chunk) const {
  for (const Reference& reference : manifest().ReferencesOf(manifest().chunks[chunk])) {
    const ReferredFile file = FileNumbered(reference.file);
    if (!file.plain) continue;
    throw ChangedPlainBase(shards_.name(), manifest().base_files[reference.file - manifest().files.size()],
                           file.name());
  }
  shards_.Fail(chunk, "does not decode to what was packed");
}

std::optional<Bytes> Contents::DecodeAndCheck(const Chunk& record, CheckLevel level, const Bytes& stored,
                                              const ReadOptions& options, uint8_t* destination) const {
  const bool is_checked = level > CheckLevel::kNone;
  std::optional<Bytes> bytes =
      record.stands_alone() ? pack::Decode(stored, {record.coding, record.layout()}, record.size,
                                           is_checked ? std::optional(record.fast_hash) : std::nullopt, destination)
                            : DecodeWithReferences(record, level, stored, options, destination);
  if (!bytes || !is_checked || (record.coding == Coding::Fast && level == CheckLevel::kDecodedXxh3)) return bytes;
  if (FastHash(bytes->span()) != record.fast_hash) return std::nullopt;
  const bool may_depend_on_forged_base =
      level == CheckLevel::kDecodedSha256 && !record.stands_alone() && !bases_.empty();
  if (may_depend_on_forged_base && LeafHash(bytes->span()) != record.plain_hash) return std::nullopt;
  return bytes;
}

std::optional<Bytes> Contents::DecodeWithReferences(const Chunk& record, CheckLevel level, const Bytes& stored,
                                                    const ReadOptions& options, uint8_t* destination) const {
  // Do not hash the referenced chunks with SHA-256 after decoding them. If one of them is wrong, this chunk will decode
  // wrongly too, and fail its own check.
  level = std::min(level, CheckLevel::kStoredSha256);
  if (record.is_predicted()) {
    const ReadSome read = [&](uint32_t file, Extent extent) {
      return FileNumbered(file).ReadSome(extent, level, options);
    };
    return DecodePredicted(stored.span(), record.size, manifest().PredictionOf(record), read, destination);
  }
  const Bytes reference = FileNumbered(record.reference_file).Read(record.reference(), level, options);
  return record.is_difference() ? DecodeDifference(stored.span(), reference.span(), destination) : reference;
}

// Decodes only the blocks that are needed, where possible. If one of them is damaged, falls back on Decode for the
// whole chunk. Decode then repairs the chunk or throws.
Bytes Contents::DecodeSome(uint32_t chunk, Extent part, uint64_t enough, CheckLevel level,
                           const ReadOptions& options) const {
  ++runtime_.counters.blocks_decoded;
  const Extent start = part.Overlap({part.offset - part.offset % kFastBlockSize, enough});
  const bool is_whole = start.size == manifest().chunks[chunk].size;
  if (const std::optional<FastChunk> fast = is_whole ? std::nullopt : OpenBlocks(chunk, level, options)) {
    const Extent blocks = fast->BlocksOver(start);
    Buffer decoded(blocks.size);
    if (UnlessDamaged([&] { return fast->Decode(blocks, decoded.data()); }).value_or(false))
      return std::move(decoded).Share().Part({start.offset - blocks.offset, start.size});
  }
  return Decode(chunk, level, options).Part(part);
}

std::optional<FastChunk> Contents::OpenBlocks(uint32_t chunk, CheckLevel level, const ReadOptions& options) const {
  const Chunk& record = manifest().chunks[chunk];
  if (level >= CheckLevel::kStoredSha256 || depths_[chunk] == 0) return std::nullopt;
  if (record.coding == Coding::Copy) {
    // A Copy chunk stores no bytes of its own. If it refers to exactly one whole chunk with the same hash, open that
    // chunk instead. The equal hash means that the other chunk's block checksums also verify this chunk.
    const auto [pack, file, plain] = FileNumbered(record.reference_file);
    if (plain) return std::nullopt;
    const ChunkList& list = pack->manifest().files[file].chunks;
    const Block block = list.At(record.reference_offset);
    const uint32_t other = list.numbers()[block.number];
    const bool is_same =
        block.extent == record.reference() && pack->manifest().chunks[other].fast_hash == record.fast_hash;
    return is_same ? pack->OpenBlocks(other, level, options) : std::nullopt;
  }
  if (record.coding != Coding::Fast) return std::nullopt;
  return FastChunk{[this, chunk, &options](Extent part) { return shards_.ReadPart(chunk, part, options); },
                   record.stored_size, record.size, record.layout(),
                   level > CheckLevel::kNone ? std::optional(record.fast_hash) : std::nullopt};
}

ReferredFile Contents::FileNumbered(uint32_t number) const {
  const std::vector<Manifest::File>& files = manifest().files;
  if (number >= files.size()) return bases_[number - files.size()].found;
  return {const_cast<Contents*>(this), files[number].link.value_or(number)};
}

}  // namespace tensormount::pack
