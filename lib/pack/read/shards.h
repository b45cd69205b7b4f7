#pragma once

// Reads the stored (still encoded) bytes of a pack's chunks, and repairs them from parity.

#include <set>

#include "base/wording.h"
#include "model/model.h"
#include "pack/format/manifest.h"
#include "pack/format/parity.h"
#include "source/runtime.h"

namespace tensormount::pack {

inline Remedy RestoreOrSalvage() {
  return {"restore it from another copy; ", Term::kSalvageCommand, " saves the rest"};
}

// One pack as it is stored: its manifest, and the stored bytes of its chunks. Thread-safe.
class Shards {
 public:
  // `name` is the file name of the first shard in `folder`. The other shards are in `rest`.
  //
  // Throws if data is lost because a shard is missing, truncated or from another pack. If `salvage` is true, the pack
  // opens anyway, and only reads of that shard's chunks fail.
  Shards(const Folder& folder, const std::string& name, const Folder& rest, bool salvage, Runtime& runtime);

  const std::string& name() const { return name_; }
  const Header& header() const { return manifest_.header(); }
  const Manifest& manifest() const { return manifest_; }
  // The shard files that are present.
  std::vector<ModelFile> files() const;

  // Returns the chunk's stored bytes, verified with SHA-256 and repaired from parity if necessary.
  Bytes Read(uint32_t chunk, const ReadOptions& options) const;
  // Returns the chunk's stored bytes without verifying them. Uses parity only if they cannot be read at all.
  Bytes ReadUnchecked(uint32_t chunk, const ReadOptions& options) const;
  // Returns `part` of the chunk's stored bytes, neither verified nor repaired.
  Bytes ReadPart(uint32_t chunk, Extent part, const ReadOptions& options) const;
  [[noreturn]] void Fail(uint32_t chunk, std::string_view cause) const;

  // Records that `chunk` was damaged but has been recovered. Warns at most once for each shard.
  void NoteHealed(uint32_t chunk) const;
  // Returns user-facing messages about the damage that has been found and corrected so far.
  std::vector<std::string> healed() const;
  // Returns jobs that verify the shard headers, both copies of the manifest, the spare copies of model headers, and the
  // parity. This object must outlive the jobs.
  std::vector<Check> Checks() const;

 private:
  struct Loss {
    ErrorKind kind;
    std::string cause;
    Remedy remedy;
  };
  struct ShardFile {
    SourcePtr file;  // Null if the shard is missing or belongs to another pack.
    std::string name;
    std::optional<Loss> loss;  // If set, why some or all of the shard's payload is unavailable.
  };

  ShardFile Find(uint32_t index, const Folder& folder, const std::string& name) const;
  void RequireNoLoss() const;
  Bytes ReadFrom(uint32_t shard, Extent extent, const ReadOptions& options) const;
  Bytes ReadStream(Extent extent, const ReadOptions& options) const;
  Bytes ReadChecked(uint32_t chunk, const ReadOptions& options) const;
  // Reconstructs the chunk from parity. Call this only from the catch block for a failed read, because it rethrows that
  // exception if the reconstruction fails.
  Bytes Heal(uint32_t chunk, const ReadOptions& options) const;
  bool Matches(const Chunk& chunk, const Bytes& stored) const;
  ParityLayout parity() const { return {manifest_.data_size, manifest_.parity}; }
  void RecordRecovery(uint32_t shard, const Error& damage) const;
  Error LossOf(uint32_t shard, const Remedy& remedy) const;
  Error DamageTo(uint32_t chunk, std::string_view cause, const Remedy& remedy) const;
  Remedy RemedyForRedundancy() const;
  void CheckHeadersAndManifest(uint32_t shard) const;
  void CheckSpares(const ReadOptions& options) const;
  void CheckParity(const ReadOptions& options) const;

  Runtime& runtime_;
  std::string name_;
  Manifest manifest_;
  std::vector<ShardFile> shards_;
  std::vector<uint64_t> stream_starts_;
  // Whether the pack was opened with `salvage`. If not, the constructor has verified that all data in any missing or
  // truncated shard is recoverable.
  const bool is_salvage_;
  mutable Mutex mutex_;
  mutable std::set<std::string> healed_ GUARDED_BY(mutex_);
  mutable std::set<uint32_t> warned_shards_ GUARDED_BY(mutex_);
};

}  // namespace tensormount::pack
