#pragma once

// An on-disk index of pack summaries, for choosing bases without opening every pack.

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

// One file that holds, for each pack, the summary that the search for bases needs. It is only a cache: missing entries
// are read from the packs, and a failure to write it is ignored.
class PackIndex {
 public:
  // Loads the index, skipping damaged entries and those whose pack has been removed or changed.
  explicit PackIndex(Store store);

  // The entries, oldest first.
  const std::vector<IndexedPack>& packs() const { return packs_; }
  void Add(IndexedPack pack) { packs_.push_back(std::move(pack)); }

  // Appends the entries that were added, or rewrites the file if it is damaged or mostly stale. Save and Append require
  // the store's lock.
  void Save() const;
  static void Append(const Store& store, const IndexedPack& pack);

 private:
  Store store_;
  std::vector<IndexedPack> packs_;
  size_t saved_ = 0;  // The number of leading `packs_` that are already in the file. 0 makes Save rewrite it.
};

}  // namespace tensormount::store
