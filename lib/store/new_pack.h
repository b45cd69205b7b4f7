#pragma once

// Writes one file as a new pack for a store.

#include "output/staged_output.h"
#include "pack/write/writer.h"
#include "store/store.h"

namespace tensormount::store {

// A pack that has been written under a temporary name and verified by reading it back from the disk. It joins the store
// at Commit. The caller must hold the store's lock.
class NewPack {
 public:
  // Skips any of `bases` that is missing. If a base turns out to be damaged, the file is packed without bases.
  NewPack(const Store& store, const pack::FileToPack& file, std::span<const Digest> bases, uint32_t parity,
          const Runtime& runtime, Job& job);

  const pack::Pack& written() const { return written_; }
  Digest sha256() const { return written_.manifest().files.front().sha256.value(); }
  uint64_t size() const { return written_.shards.front().size; }

  // Renames the pack into place, replacing any earlier pack of the same file.
  void Commit() const { output_->CommitAs(PackName(sha256())); }

 private:
  void Write(const Store& store, const pack::PackRequest& order, Job& job);

  const RuntimePtr runtime_;
  std::unique_ptr<StagedOutput> output_;
  pack::Pack written_;
};

}  // namespace tensormount::store
