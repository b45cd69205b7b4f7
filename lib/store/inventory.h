#pragma once

#include <exception>
#include <map>

#include "store/store.h"

namespace tensormount::store {

// One file of a store.
struct Item {
  // Whether any link is known, or may be on a disk that is away.
  bool is_wanted() const { return !links.empty() || !unseen_links.empty(); }

  Digest sha256{};
  uint64_t size = 0;
  uint64_t stored_bytes = 0;       // Of its pack and its record, on the disk.
  Path label;                      // What people know it by: a path that it has, or had.
  std::vector<Path> origins;       // Wherever it has been seen.
  std::vector<Path> aliases;       // The symlinks that led there.
  std::vector<Path> links;         // Those origins that still lead to it.
  std::vector<Path> unseen_links;  // Those that cannot be examined.
  std::vector<Path> idle_links;    // Blobs of a Hub cache that no snapshot leads to any more.
  uint64_t plain_bytes = 0;        // What those links would take as files.
  bool has_pack = false;
  bool is_rebuilt = false;  // Its record is, so it may have had other links.
  std::vector<Digest> bases;
  std::vector<Digest> dependents;
  std::exception_ptr failure;  // Its manifest cannot be read, so its bases are unknown.
};

using Inventory = std::map<Digest, Item>;

// Reads the records and the manifests, and looks at each link.
Inventory TakeInventory(const Store& store, Runtime& runtime);

// The same for one file, without its dependents.
Item Describe(const Digest& sha256, const Store& store, Runtime& runtime);

// Each after all that it rests on, and otherwise by label.
std::vector<const Item*> BasesFirst(const Inventory& inventory);

}  // namespace tensormount::store
