#pragma once

#include "store/shrunk_folder.h"

// Tells from the names in a store alone whether there can be anything new to prune, since pruning reads every record.
// A checksum of the names of its packs and shrunk files is kept from the last time. If that is lost or out of date,
// the store is only pruned once more. All of these need the store's lock.
namespace tensormount::store {

class NamesChecksum {
 public:
  static NamesChecksum Of(const Store& store);
  static NamesChecksum AtLastPrune(const Store& store);
  bool operator==(const NamesChecksum&) const = default;

  // Each adds what is not counted, and takes away what is.
  void TogglePack(const Digest& sha256) { value_ ^= FastHash(sha256); }
  void ToggleFile(std::string_view key) { value_ ^= FastHash(AsBytes(key)); }

  // Says that a store with these names has nothing to prune.
  void Save(const Store& store) const;

 private:
  uint64_t value_ = 1;
};

}  // namespace tensormount::store
