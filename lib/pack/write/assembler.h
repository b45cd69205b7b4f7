#pragma once

// Writes encoded chunks into a pack's shard files.

#include <map>

#include "output/background_sync.h"
#include "output/staged_output.h"
#include "pack/format/manifest.h"

namespace tensormount::pack {

// Maps each shard's final file name suffix, such as ".001", to its temporary suffix during StagedOutput::Commit. The
// first shard has no entry.
using InterimSuffixes = std::map<std::string, std::string>;

// Returns the number of bytes to reserve for the manifest. In `worst_case`, every list except `shards` must have its
// greatest possible length, and every chunk its largest stored size. Throws if the limit on shard size is too small.
uint64_t RoomForManifest(const Manifest& worst_case, const std::string& name);

// Lays stored chunks out in shards, and adds the parity, the manifests and the headers. Not thread-safe.
class Assembler {
 public:
  // `manifest` must already have its `shard_limit`, its `parity` and each file's `header_ranges`. The caller must add
  // the rest before calling Finish, except for the shards and the offsets, which the assembler fills in.
  Assembler(Manifest& manifest, uint64_t manifest_room, const StagedOutput& output);

  // Writes the chunk's `stored` bytes, and records their shard and offset in `chunk`.
  void Add(Chunk& chunk, ByteSpan stored);
  // Writes kGapSize zero bytes between the files' chunks and the spare copies of model headers. This gap keeps one bad
  // disk sector from destroying both copies of a header. Call this after adding all of the files' chunks, and before
  // adding any spare copy.
  void AddGap();
  InterimSuffixes Finish();

 private:
  uint64_t Room() const;
  void StartShard();
  // Extends the current shard's payload by `size` bytes, and returns their offset in the shard file.
  uint64_t Extend(uint64_t size);
  void AddParity();
  // Splits `extent` at shard boundaries, and calls `visit` for each piece with the shard file and the piece's range in
  // that file. `extent` is a range of the shards' concatenated payloads.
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
