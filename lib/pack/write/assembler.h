#pragma once

// Writes encoded chunks into a pack's shard files.

#include <map>

#include "output/background_sync.h"
#include "output/staged_output.h"
#include "pack/format/manifest.h"

namespace tensormount::pack {

// Maps each later shard's suffix to the temporary suffix that it has during StagedOutput::Commit.
using InterimSuffixes = std::map<std::string, std::string>;

// Returns the number of bytes to reserve for the manifest. `worst_case` is a worst-case manifest: every list except
// `shards` has its greatest possible length, and every chunk its largest stored size. Throws if the shard limit is too
// small.
uint64_t RoomForManifest(const Manifest& worst_case, const std::string& name);

// Lays stored chunks out in shards, and adds the parity, the manifests and the headers. Not thread-safe.
class Assembler {
 public:
  // `manifest` must already have its shard limit, parity and header ranges, and must be complete before Finish is
  // called. The assembler fills in the shards and the offsets.
  Assembler(Manifest& manifest, uint64_t manifest_room, const StagedOutput& output);

  // Sets the chunk's shard and offset.
  void Add(Chunk& chunk, ByteSpan stored);
  // Writes the gap that separates the files' own chunks from the spare copies of model headers. Call it between the
  // two.
  void AddGap();
  InterimSuffixes Finish();

 private:
  uint64_t Room() const;
  void StartShard();
  // Extends the current shard's payload by `size` bytes, and returns their offset in the shard file.
  uint64_t Extend(uint64_t size);
  void AddParity();
  // Visits each file, and the range in it, that holds part of `extent` of the stream.
  void ForEachPart(Extent extent, const std::function<void(const File&, Extent)>& visit) const;

  Manifest& manifest_;
  const uint64_t manifest_room_;
  const StagedOutput& output_;
  std::vector<uint64_t> stream_starts_;
  uint64_t stream_size_ = 0;
  std::optional<StagedOutput::NewFile> current_;
  BackgroundSync sync_;
};

}  // namespace tensormount::pack
