#pragma once

#include <map>

#include "output/background_sync.h"
#include "output/staged_output.h"
#include "pack/format/manifest.h"

namespace tensormount::pack {

// By a shard's own suffix, for StagedOutput::Commit.
using InterimSuffixes = std::map<std::string, std::string>;

// The room that a manifest needs, if `most` has as many of everything as it could come to have, but shards. Its chunks
// have their largest stored sizes. Throws if its shard limit is too small.
uint64_t RoomForManifest(const Manifest& most, const std::string& name);

// Lays stored chunks out in shards, and adds the parity, the manifests and the headers. For one thread.
class Assembler {
 public:
  // Of `manifest` it needs the shard limit, the parity and the header ranges now, and the rest by Finish. It fills in
  // where everything is.
  Assembler(Manifest& manifest, uint64_t manifest_room, const StagedOutput& output);

  // Sets the chunk's shard and offset.
  void Add(Chunk& chunk, ByteSpan stored);
  // Between the files' own chunks and the spare ones.
  void AddGap();
  InterimSuffixes Finish();

 private:
  uint64_t Room() const;
  void StartShard();
  // Makes room at the end of the current shard's payload, and returns where in the file.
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
