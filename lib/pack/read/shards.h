#pragma once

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
  // `name` is the first shard's in `folder`, and the others are in `rest`. A shard that is missing, cut or swapped is
  // an error, unless no data is lost by it; with `salvage` it only makes its own chunks fail.
  Shards(const Folder& folder, const std::string& name, const Folder& rest, bool salvage, Runtime& runtime);

  const std::string& name() const { return name_; }
  const Header& header() const { return manifest_.header(); }
  const Manifest& manifest() const { return manifest_; }
  // Those that are there.
  std::vector<ModelFile> files() const;

  // Checked with SHA-256, and healed through parity if need be.
  Bytes Read(uint32_t chunk, const ReadOptions& options) const;
  // Healed only if it cannot be read at all.
  Bytes ReadUnchecked(uint32_t chunk, const ReadOptions& options) const;
  // `part` of its stored bytes, neither checked nor healed.
  Bytes ReadPart(uint32_t chunk, Extent part, const ReadOptions& options) const;
  [[noreturn]] void Fail(uint32_t chunk, std::string_view cause) const;

  // For damage to `chunk` that has cost nothing. Warns once for each shard.
  void NoteHealed(uint32_t chunk) const;
  // All that has been noted so far, as the user should read it.
  std::vector<std::string> healed() const;
  // Of all but the files' own chunks. They need this to last.
  std::vector<Check> Checks() const;

 private:
  struct Loss {
    ErrorKind kind;
    std::string cause;
    Remedy remedy;
  };
  struct Found {
    SourcePtr file;  // Null if it is missing or another pack's.
    std::string name;
    std::optional<Loss> loss;  // Why some or all of its payload is not there.
  };

  Found Find(uint32_t index, const Folder& folder, const std::string& name) const;
  void RequireNoLoss() const;
  Bytes ReadFrom(uint32_t shard, Extent extent, const ReadOptions& options) const;
  Bytes ReadStream(Extent extent, const ReadOptions& options) const;
  Bytes ReadChecked(uint32_t chunk, const ReadOptions& options) const;
  // In a handler for the failure to read it, which it throws again if it cannot.
  Bytes Heal(uint32_t chunk, const ReadOptions& options) const;
  bool Matches(const Chunk& chunk, const Bytes& stored) const;
  ParityLayout parity() const { return {manifest_.data_size, manifest_.parity}; }
  void Note(uint32_t shard, const Error& damage) const;
  Error LossOf(uint32_t shard, const Remedy& remedy) const;
  Error DamageTo(uint32_t chunk, std::string_view cause, const Remedy& remedy) const;
  Remedy RemedyForRedundancy() const;
  void CheckFrame(uint32_t shard) const;
  void CheckSpares(const ReadOptions& options) const;
  void CheckParity(const ReadOptions& options) const;

  Runtime& runtime_;
  std::string name_;
  Manifest manifest_;
  std::vector<Found> shards_;
  std::vector<uint64_t> stream_starts_;
  const bool is_salvage_;  // If not, the shards that are lost have cost no data.
  mutable Mutex mutex_;
  mutable std::set<std::string> healed_ GUARDED_BY(mutex_);
  mutable std::set<uint32_t> warned_of_ GUARDED_BY(mutex_);
};

}  // namespace tensormount::pack
