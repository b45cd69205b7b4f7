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
class WrittenChunks {
 public:
  std::optional<uint32_t> Find(const Digest& plain_hash, int max_depth) const {
    const Lock lock(mutex_);
    const auto found = by_hash_.find(plain_hash);
    if (found == by_hash_.end() || found->second.depth > max_depth) return std::nullopt;
    return found->second.number;
  }
  void Add(const Digest& plain_hash, uint32_t number, int depth) {
    const Lock lock(mutex_);
    by_hash_[plain_hash] = {number, depth};
  }

 private:
  struct Entry {
    uint32_t number;
    int depth;
  };

  mutable Mutex mutex_;
  std::unordered_map<Digest, Entry, KeyHash> by_hash_ GUARDED_BY(mutex_);
};

class PackWriter {
 public:
  PackWriter(const PackRequest& request, const StagedOutput& output, Runtime& runtime, Job& job)
      : files_(request.files),
        plan_(MakePlan(request.files, request.bases, runtime, job)),
        manifest_(InitialManifest(request)),
        pieces_(CutIntoPieces()),
        goal_(request.goal),
        job_(job),
        assembler_(manifest_, RoomForManifest(WorstCaseManifest(), output.name()), output) {}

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
  Manifest InitialManifest(const PackRequest& request) const {
    Manifest manifest{
        .folders = request.folders, .shard_limit = request.shard_size.value_or(0), .parity = request.parity};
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
        // A chunk of a model's header must be self-contained (depth 1), so that the header is readable without
        // any delta base.
        pieces.push_back({&unit, extent, IsHeader(manifest_.files[unit.file], extent) ? 1 : unit.depth});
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
  Manifest WorstCaseManifest() const {
    Manifest worst_case = manifest_;
    const auto add = [&](ChunkList& list, uint64_t size) {
      list.Append(0, size);
      worst_case.chunks.push_back({.stored_size = static_cast<uint32_t>(size)});
    };
    for (const Piece& piece : pieces_) {
      add(worst_case.files[piece.unit->file].chunks, piece.extent.size);
      if (const std::optional<PieceParts> predicted = plan_.PartsOf(*piece.unit, piece.extent))
        worst_case.parts.resize(worst_case.parts.size() + predicted->parts.size());
    }
    for (uint32_t file = 0; file < files_.size(); ++file) {
      for (uint64_t left = HeaderOf(file)->size(); left > 0; left -= worst_case.chunks.back().stored_size) {
        add(worst_case.files[file].header_chunks, std::min(left, spare_chunk_size()));
      }
    }
    for (const uint32_t index : plan_.useful_base_files)
      worst_case.base_files.push_back(plan_.base_files[index].DraftRecord());
    return worst_case;
  }

  void WriteFiles() {
    const ChunkCoder coder(files_, plan_, goal_);
    WrittenChunks written;
    Sha256 file_hash;
    ParallelInOrder(pieces_.size(), job_.threads, [&](size_t index) -> OrderedStep {
      const Piece& piece = pieces_[index];
      const Bytes bytes = files_[piece.unit->file].content->Read(piece.extent, job_.read);
      const Digest plain_hash = LeafHash(bytes.span());
      // Skip encoding if an identical chunk has already been written. This check is only an optimisation, and its
      // result depends on thread timing. The returned lambda checks again, in chunk order, and makes the real decision.
      // That keeps the output deterministic.
      CodedChunk coded;
      if (!written.Find(plain_hash, piece.max_depth)) coded = coder.Code(piece, bytes, plain_hash, job_.read);
      return [&, piece, bytes, plain_hash, coded] {
        const PlannedUnit& unit = *piece.unit;
        Saving& saving = written_.savings[unit.region.dtype != nullptr ? unit.region.dtype->name : "other"];
        std::optional<uint32_t> number = written.Find(plain_hash, piece.max_depth);
        if (!number) {
          number = Add(coded);
          written.Add(plain_hash, *number, coded.depth);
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

  // Writes the spare copy of each model header. Spare copies may share chunks with each other, but never with the first
  // copies that they back up.
  void WriteSpareHeaders() {
    WrittenChunks written;
    for (uint32_t file = 0; file < files_.size(); ++file) {
      const SourcePtr header = HeaderOf(file);
      for (uint64_t offset = 0; offset < header->size(); offset += spare_chunk_size()) {
        const Bytes bytes = header->Read(Extent{offset, spare_chunk_size()}.Overlap({0, header->size()}), job_.read);
        const Digest plain_hash = LeafHash(bytes.span());
        std::optional<uint32_t> number = written.Find(plain_hash, 1);
        if (!number) {
          number = Add(CodedAlone(bytes, plain_hash));
          written.Add(plain_hash, *number, 1);
        }
        manifest_.files[file].header_chunks.Append(*number, bytes.size());
      }
    }
  }

  uint32_t Add(CodedChunk coded) {
    Chunk& chunk = coded.chunk;
    if (chunk.has_reference()) chunk.reference_file = NumberInManifest(chunk.reference_file);
    if (chunk.is_predicted()) chunk.reference_offset = manifest_.parts.size();
    for (Part part : coded.parts) {
      if (part.type != ElementType::Zero) part.file = NumberInManifest(part.file);
      manifest_.parts.push_back(part);
    }
    manifest_.uses_predictions |= coded.depth > kDepthOfPrediction;
    assembler_.Add(chunk, coded.stored.span());
    manifest_.chunks.push_back(chunk);
    return manifest_.chunks.size() - 1;
  }

  // Maps a file's number in the plan to its number in the manifest. A file outside this pack is added to the manifest's
  // `base_files` on first use.
  uint32_t NumberInManifest(uint32_t file) {
    if (file < files_.size()) return file;
    const auto [position, is_new] = numbers_in_manifest_.try_emplace(file, files_.size() + manifest_.base_files.size());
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
  std::map<uint32_t, uint32_t> numbers_in_manifest_;
  Written written_;
};

}  // namespace

Written WritePack(const PackRequest& request, const StagedOutput& output, Runtime& runtime, Job& job) {
  return PackWriter(request, output, runtime, job).Write();
}

}  // namespace tensormount::pack
