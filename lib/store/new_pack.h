#pragma once

#include "output/staged_output.h"
#include "pack/write/writer.h"
#include "store/store.h"

namespace tensormount::store {

// One file, written as a pack and read back from the disk, but not yet in the store. It needs the store's lock.
class NewPack {
 public:
  // Any of `bases` that turns out to be missing or damaged is done without.
  NewPack(const Store& store, const pack::FileToPack& file, std::span<const Digest> bases, uint32_t parity,
          const Runtime& runtime, Job& job);

  const pack::Pack& written() const { return written_; }
  Digest sha256() const { return written_.manifest().files.front().sha256.value(); }
  uint64_t size() const { return written_.shards.front().size; }

  // Gives it its name, in the place of any earlier pack of the same file.
  void Commit() const { output_->CommitAs(PackName(sha256())); }

 private:
  void Write(const Store& store, const pack::Order& order, Job& job);

  const RuntimePtr runtime_;
  std::unique_ptr<StagedOutput> output_;
  pack::Pack written_;
};

}  // namespace tensormount::store
