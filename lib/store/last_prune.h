#pragma once

// Detects cheaply whether a store may have anything new to prune.

#include "store/shrunk_folder.h"

// An order-independent checksum of the names of a store's packs and shrunk files. Pruning is slow, because it reads the
// metadata of every file. It is therefore skipped when this checksum equals the checksum that the last prune saved. A
// lost or stale checksum only causes one extra prune. The caller must hold the store's lock.
namespace tensormount::store {

class NamesChecksum {
 public:
  static NamesChecksum Of(const Store& store);
  static NamesChecksum AtLastPrune(const Store& store);
  bool operator==(const NamesChecksum&) const = default;

  // These two toggle a name: they add it to the checksummed set if it is absent, and remove it if it is present.
  void TogglePack(const Digest& sha256) { value_ ^= FastHash(sha256); }
  void ToggleFile(std::string_view key) { value_ ^= FastHash(AsBytes(key)); }

  // Saves the checksum, to record that the store has nothing to prune for as long as its checksum stays the same.
  void Save(const Store& store) const;

 private:
  uint64_t value_ = 1;
};

}  // namespace tensormount::store
