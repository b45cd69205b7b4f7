#include "pack/write/chunk_coder.h"

#include "pack/codec/difference.h"
#include "pack/codec/entropy.h"

namespace tensormount::pack {
namespace {

// A delta is used only if (delta size / ordinary compressed size) is below this ratio. A smaller saving would not
// justify a delta's drawbacks: slower reads, and data loss if the base is damaged.
constexpr double kWorthwhileDifference = 0.97;

CodedChunk Coded(const Bytes& bytes, const Digest& plain_hash, const Encoded& encoded) {
  const Coding coding = encoded.encoding.coding;
  const Digest stored_hash = coding == Coding::Stored ? plain_hash
                             : coding == Coding::Copy ? Digest()
                                                      : LeafHash(encoded.stored.span());
  return {{.stored_hash = stored_hash,
           .plain_hash = plain_hash,
           .fast_hash = FastHash(bytes.span()),
           .stored_size = static_cast<uint32_t>(encoded.stored.size()),
           .size = static_cast<uint32_t>(bytes.size()),
           .coding = coding,
           .planes = encoded.encoding.layout.width,
           .rotated = static_cast<uint8_t>(encoded.encoding.layout.rotated)},
          encoded.stored};
}

}  // namespace

CodedChunk CodedAlone(const Bytes& bytes, const Digest& plain_hash) {
  return Coded(bytes, plain_hash, Encode(bytes, nullptr, Goal::kSmallest));
}

ChunkCoder::ChunkCoder(const std::vector<FileToPack>& files, const Plan& plan, Goal goal)
    : files_(files), plan_(plan), goal_(goal) {
  for (const uint32_t index : plan.useful_base_files) {
    const BaseFile& file = plan.base_files[index];
    // Skip unpacked files and version 1 packs. Only format version 2 records a hash of each chunk's decoded bytes.
    if (file.plain != nullptr || !file.in_pack().sha256) continue;
    uint64_t offset = 0;
    for (const uint32_t number : file.in_pack().chunks.numbers()) {
      const Chunk& chunk = file.file.pack->manifest().chunks[number];
      const std::optional<int> depth = file.file.pack->DepthOf(file.file.file, {offset, chunk.size});
      const Place place{static_cast<uint32_t>(files.size() + index), offset, depth.value_or(kMaxChainDepth)};
      offset += chunk.size;
      if (chunk.size < kMinToCopy || !MayReferTo(place.depth)) continue;
      Place& shallowest = in_bases_.try_emplace(chunk.plain_hash, place).first->second;
      if (place.depth < shallowest.depth) shallowest = place;
    }
  }
}

Bytes ChunkCoder::ReadReference(uint32_t file, Extent extent, const ReadOptions& options) const {
  if (file < files_.size()) return files_[file].content->Read(extent, options);
  const BaseFile& base = plan_.base_files[file - files_.size()];
  // These bytes are read only once, so bypass the block cache.
  return base.file.Read(extent, CheckLevel::kStoredSha256, options);
}

std::optional<CodedChunk> ChunkCoder::Predict(const Piece& piece, const Bytes& bytes, const Digest& plain_hash,
                                              const ReadOptions& options) const {
  const PlannedUnit& unit = *piece.unit;
  std::optional<PieceParts> parts = plan_.PartsOf(unit, piece.extent);
  if (!parts || piece.max_depth <= kDepthOfPrediction) return std::nullopt;
  // Prediction can read several times the chunk's size from other packs, so verify those reads with the cheapest
  // checksum. That is safe, because the finished pack is read back before it is committed. The read-back verifies the
  // same data with SHA-256.
  const ReadSome read = [&](uint32_t file, Extent extent) {
    if (file < files_.size()) return files_[file].content->Read(extent.Overlap({extent.offset, kChunkSize}), options);
    const BaseFile& base = plan_.base_files[file - files_.size()];
    return base.file.ReadSome(extent, base.quickest_level, options);
  };
  CodedChunk coded =
      Coded(bytes, plain_hash, {{Coding::Predicted}, parts->Encode(bytes.span(), unit.region, read, goal_, options)});
  coded.depth = kDepthOfPrediction + unit.prediction.value().source_depth;
  coded.chunk.type = parts->type;
  coded.chunk.lead = parts->lead;
  coded.chunk.part_count = parts->parts.size();
  coded.parts = std::move(parts->parts);
  return coded;
}

CodedChunk ChunkCoder::SmallerOf(CodedChunk related, const Bytes& bytes, const DType* dtype) const {
  const double limit = static_cast<double>(related.stored.size()) / kWorthwhileDifference;
  if (limit < std::min(EstimatedShare(bytes, dtype), 1.0) * static_cast<double>(bytes.size())) return related;
  const Encoded alone = Encode(bytes, dtype, goal_);
  return limit < static_cast<double>(alone.stored.size()) ? related : Coded(bytes, related.chunk.plain_hash, alone);
}

CodedChunk ChunkCoder::Code(const Piece& piece, const Bytes& bytes, const Digest& plain_hash,
                            const ReadOptions& options) const {
  const auto referring = [&](const Encoded& encoded, const Place& reference) {
    CodedChunk result = Coded(bytes, plain_hash, encoded);
    result.depth = reference.depth + 1;
    result.chunk.reference_file = reference.file;
    result.chunk.reference_offset = reference.offset;
    return result;
  };
  const PlannedUnit& unit = *piece.unit;
  const DType* dtype = unit.region.dtype;
  // A constant chunk, such as zeros, compresses to almost nothing on its own, so do not make it depend on other data.
  if (IsConstant(bytes.span())) return Coded(bytes, plain_hash, Encode(bytes, dtype, Goal::kSmallest));
  if (const auto same = in_bases_.find(plain_hash); same != in_bases_.end() && same->second.depth < piece.max_depth) {
    // Compare the bytes too, since the other pack's manifest may be wrong about the hash.
    const Place& place = same->second;
    if (ReadReference(place.file, {place.offset, bytes.size()}, options).text() == bytes.text())
      return referring({{Coding::Copy}}, place);
  }
  if (std::optional<CodedChunk> predicted = Predict(piece, bytes, plain_hash, options))
    return SmallerOf(*std::move(predicted), bytes, dtype);
  if (!unit.reference) return Coded(bytes, plain_hash, Encode(bytes, dtype, goal_));

  const DeltaBase& delta_base = *unit.reference;
  const Place place{delta_base.file, delta_base.sketch->extent.offset + piece.extent.offset - unit.region.extent.offset,
                    delta_base.depth};
  const Bytes reference = ReadReference(place.file, {place.offset, bytes.size()}, options);
  if (reference.text() == bytes.text()) return referring({{Coding::Copy}}, place);
  const Encoded difference{{goal_ == Goal::kFast ? Coding::FastDifference : Coding::Difference},
                           EncodeDifference(bytes.span(), reference.span(), dtype, goal_)};
  return SmallerOf(referring(difference, place), bytes, dtype);
}

}  // namespace tensormount::pack
