#pragma once

// Writes one file as a new pack for a store.

#include "output/staged_output.h"
#include "pack/write/writer.h"
#include "store/store.h"

namespace tensormount::store {

// A pack that has been written under a temporary name and verified by reading it back from the disk. Commit makes it
// part of the store. The caller must hold the store's lock.
class NewPack {
 public:
  // Packs `file`, storing it as differences from the stored files `bases`. A missing base is ignored. If a base turns
  // out to be damaged, `file` is packed on its own, without any base.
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
