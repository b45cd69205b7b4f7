#include "pack/write/writer.h"

#include "base/threads.h"
#include "pack/format/parity.h"
#include "pack/write/chunk_coder.h"
#include "source/compose.h"

namespace tensormount::pack {
namespace {

bool IsHeader(const Manifest::File& file, Extent extent) {
  const auto range = std::ranges::upper_bound(file.header_ranges, extent.offset, {}, &Extent::end);
  return range != file.header_ranges.end() && range->Overlap(extent) == extent;
}

// The chunks written so far, by the hash of their decoded bytes, for deduplication. Thread-safe.
class KnownChunks {
 public:
  std::optional<uint32_t> Find(const Digest& plain_hash, int highest_cost) const {
    const Lock lock(mutex_);
    const auto found = known_.find(plain_hash);
    if (found == known_.end() || found->second.cost > highest_cost) return std::nullopt;
    return found->second.number;
  }
  void Add(const Digest& plain_hash, uint32_t number, int cost) {
    const Lock lock(mutex_);
    known_[plain_hash] = {number, cost};
  }

 private:
  struct Known {
    uint32_t number;
    int cost;
  };

  mutable Mutex mutex_;
  std::unordered_map<Digest, Known, KeyHash> known_ GUARDED_BY(mutex_);
};

class PackWriter {
 public:
  PackWriter(const ElementOrder& order, const StagedOutput& output, Runtime& runtime, Job& job)
      : files_(order.files),
        plan_(MakePlan(order.files, order.bases, runtime, job)),
        manifest_(Outline(order)),
        pieces_(CutIntoPieces()),
        goal_(order.goal),
        job_(job),
        assembler_(manifest_, RoomForManifest(Largest(), output.name()), output) {}

  Written Write() && {
    WriteFiles();
    assembler_.AddGap();
    WriteSpareHeaders();
    written_.interim_suffixes = assembler_.Finish();
    written_.parity_bytes = ParityLayout(manifest_.data_size, manifest_.parity).size();
    return std::move(written_);
  }

 private:
  // Returns a manifest with the fields that are known before any chunk is encoded.
  Manifest Outline(const ElementOrder& order) const {
    Manifest manifest{.folders = order.folders, .shard_limit = order.shard_size.value_or(0), .parity = order.parity};
    for (const FileToPack& file : files_) {
      manifest.files.push_back(
          {.path = file.path, .sha256 = Sha256::Of({}), .stamp = file.stamp, .link = file.link, .origin = file.origin});
      if (!file.link) manifest.files.back().header_ranges = HeaderRangesOf(file);
    }
    for (const PlannedUnit& unit : plan_.units) {
      if (unit.sketch) manifest.files[unit.file].sketches.push_back(*unit.sketch);
      std::ranges::copy(unit.landmarks, std::back_inserter(manifest.files[unit.file].landmarks));
    }
    return manifest;
  }

  std::vector<Piece> CutIntoPieces() const {
    std::vector<Piece> pieces;
    for (const PlannedUnit& unit : plan_.units) {
      const Extent all = unit.region.extent;
      for (uint64_t offset = all.offset; offset < all.end(); offset += kChunkSize) {
        const Extent extent = all.Overlap({offset, kChunkSize});
        // A chunk of a model header must be self-contained (cost 1), so that neither copy depends on a base.
        pieces.push_back({&unit, extent, IsHeader(manifest_.files[unit.file], extent) ? 1 : unit.cost});
      }
    }
    return pieces;
  }

  SourcePtr HeaderOf(uint32_t file) const {
    std::vector<SourcePtr> parts;
    for (const Extent range : manifest_.files[file].header_ranges) parts.push_back(Slice(files_[file].content, range));
    return Concat(std::move(parts));
  }

  uint64_t spare_chunk_size() const {
    const uint64_t limit = manifest_.shard_limit;
    return limit == 0 ? kChunkSize : std::clamp(limit - std::min(limit, 2 * sizeof(Header)), kGapSize, kChunkSize);
  }

  // Returns the worst-case manifest, in which no chunk is deduplicated. The first copy of the manifest precedes the
  // chunks in the file, so its space must be reserved before they are encoded.
  Manifest Largest() const {
    Manifest most = manifest_;
    const auto add = [&](ChunkList& list, uint64_t size) {
      list.Append(0, size);
      most.chunks.push_back({.stored_size = static_cast<uint32_t>(size)});
    };
    for (const Piece& piece : pieces_) {
      add(most.files[piece.unit->file].chunks, piece.extent.size);
      if (const std::optional<PieceParts> predicted = plan_.PartsOf(*piece.unit, piece.extent))
        most.parts.resize(most.parts.size() + predicted->parts.size());
    }
    for (uint32_t file = 0; file < files_.size(); ++file) {
      for (uint64_t left = HeaderOf(file)->size(); left > 0; left -= most.chunks.back().stored_size) {
        add(most.files[file].header_chunks, std::min(left, spare_chunk_size()));
      }
    }
    for (const uint32_t index : plan_.useful_base_files)
      most.base_files.push_back(plan_.base_files[index].DraftRecord());
    return most;
  }

  void WriteFiles() {
    const ChunkCoder coder(files_, plan_, goal_);
    KnownChunks known;
    Sha256 file_hash;
    ParallelInOrder(pieces_.size(), job_.threads, [&](size_t index) -> OrderedStep {
      const Piece& piece = pieces_[index];
      const Bytes bytes = files_[piece.unit->file].content->Read(piece.extent, job_.read);
      const Digest plain_hash = LeafHash(bytes.span());
      // This early lookup only avoids work, and its result depends on thread timing. The lookup in the ordered step
      // below decides, so the output is deterministic.
      CodedChunk coded;
      if (!known.Find(plain_hash, piece.highest_cost)) coded = coder.Code(piece, bytes, plain_hash, job_.read);
      return [&, piece, bytes, plain_hash, coded] {
        const PlannedUnit& unit = *piece.unit;
        Saving& saving = written_.savings[unit.region.dtype != nullptr ? unit.region.dtype->name : "other"];
        std::optional<uint32_t> number = known.Find(plain_hash, piece.highest_cost);
        if (!number) {
          number = Add(coded);
          known.Add(plain_hash, *number, coded.cost);
          saving.stored += coded.stored.size();
        }
        Manifest::File& file = manifest_.files[unit.file];
        file.chunks.Append(*number, bytes.size());
        file_hash.Add(bytes.span());
        if (piece.extent.end() == files_[unit.file].content->size())
          file.sha256 = std::exchange(file_hash, {}).Finish();
        saving.original += bytes.size();
        job_.done_bytes += bytes.size();
      };
    });
    for (Manifest::File& file : manifest_.files) {
      if (file.link) file.sha256 = manifest_.files[*file.link].sha256;
    }
  }

  // Spare headers may share chunks with each other, but never with the first copies that they back up.
  void WriteSpareHeaders() {
    KnownChunks known;
    for (uint32_t file = 0; file < files_.size(); ++file) {
      const SourcePtr header = HeaderOf(file);
      for (uint64_t offset = 0; offset < header->size(); offset += spare_chunk_size()) {
        const Bytes bytes = header->Read(Extent{offset, spare_chunk_size()}.Overlap({0, header->size()}), job_.read);
        const Digest plain_hash = LeafHash(bytes.span());
        std::optional<uint32_t> number = known.Find(plain_hash, 1);
        if (!number) {
          number = Add(CodedAlone(bytes, plain_hash));
          known.Add(plain_hash, *number, 1);
        }
        manifest_.files[file].header_chunks.Append(*number, bytes.size());
      }
    }
  }

  uint32_t Add(CodedChunk coded) {
    Chunk& chunk = coded.chunk;
    if (chunk.has_reference()) chunk.reference_file = Listed(chunk.reference_file);
    if (chunk.is_predicted()) chunk.reference_offset = manifest_.parts.size();
    for (Part part : coded.parts) {
      if (part.type != ElementType::Zero) part.file = Listed(part.file);
      manifest_.parts.push_back(part);
    }
    manifest_.uses_predictions |= coded.cost > kCostOfPrediction;
    assembler_.Add(chunk, coded.stored.span());
    manifest_.chunks.push_back(chunk);
    return manifest_.chunks.size() - 1;
  }

  // Maps a file's number in the plan to its number in the manifest. A base file is added to the manifest on first use.
  uint32_t Listed(uint32_t file) {
    if (file < files_.size()) return file;
    const auto [position, is_new] = listed_.try_emplace(file, files_.size() + manifest_.base_files.size());
    if (is_new) manifest_.base_files.push_back(plan_.base_files[file - files_.size()].Record(job_));
    return position->second;
  }

  const std::vector<FileToPack>& files_;
  const Plan plan_;
  Manifest manifest_;
  const std::vector<Piece> pieces_;
  const Goal goal_;
  Job& job_;
  Assembler assembler_;
  std::map<uint32_t, uint32_t> listed_;
  Written written_;
};

}  // namespace

Written WritePack(const ElementOrder& order, const StagedOutput& output, Runtime& runtime, Job& job) {
  return PackWriter(order, output, runtime, job).Write();
}

}  // namespace tensormount::pack
