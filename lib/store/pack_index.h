#pragma once

// An on-disk index with a few samples from each pack, for choosing a new file's delta bases without opening every pack.

#include "pack/write/catalogue.h"
#include "store/store.h"

namespace tensormount::store {

struct IndexedPack {
  // Builds the entry by opening the pack.
  static IndexedPack Of(const Digest& sha256, const Store& store, Runtime& runtime);
  // Builds the entry from a pack that is already open. The caller must have held the store's lock since opening it.
  static IndexedPack Of(const pack::Pack& pack, const Store& store, Runtime& runtime);

  Digest sha256{};
  uint64_t stamp = 0;  // A hash of the pack file's mtime and size, to detect a stale entry.
  std::vector<Digest> bases;
  pack::Summary summary;
};

// One file that holds a summary of every pack in the store. The summaries are used to find packs that resemble a new
// file. The index is only a cache: a missing summary is read from its pack, and a failure to write the index is
// ignored.
class PackIndex {
 public:
  // Loads the index, skipping damaged entries and those whose pack has been removed or changed.
  explicit PackIndex(Store store);

  // The entries, oldest first.
  const std::vector<IndexedPack>& packs() const { return packs_; }
  void Add(IndexedPack pack) { packs_.push_back(std::move(pack)); }

  // Appends the newly added entries to the index file, or rewrites the whole file if it is damaged or mostly stale.
  // Save and Append require the store's lock.
  void Save() const;
  static void Append(const Store& store, const IndexedPack& pack);

 private:
  Store store_;
  std::vector<IndexedPack> packs_;
  // How many of `packs_`, from the start, are already in the index file. If 0, Save rewrites the file.
  size_t saved_ = 0;
};

}  // namespace tensormount::store
