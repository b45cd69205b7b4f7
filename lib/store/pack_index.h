#pragma once

#include "pack/write/catalogue.h"
#include "store/store.h"

namespace tensormount::store {

struct IndexedPack {
  // Opens the pack.
  static IndexedPack Of(const Digest& sha256, const Store& store, Runtime& runtime);

  Digest sha256{};
  uint64_t stamp = 0;  // Changes when the pack's file does.
  std::vector<Digest> bases;
  pack::Summary summary;
};

// One file with what the search for bases needs of each pack, so that it need not open them all. It is only a cache:
// what it lacks is read from the packs, and a failure to write it is ignored.
class PackIndex {
 public:
  // Leaves out what is damaged, and the packs that have gone or changed.
  explicit PackIndex(Store store);

  // The oldest comes first.
  const std::vector<IndexedPack>& packs() const { return packs_; }
  void Add(IndexedPack pack) { packs_.push_back(std::move(pack)); }

  // These need the store's lock.
  // Writes what has been added, or all of it if most of the file is out of date.
  void Save() const;
  static void Append(const Store& store, const IndexedPack& pack);

 private:
  Store store_;
  std::vector<IndexedPack> packs_;
  size_t saved_ = 0;  // How many of those can stay in the file as they are.
};

}  // namespace tensormount::store
