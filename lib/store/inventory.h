#pragma once

#include <exception>
#include <map>

#include "store/walk.h"

namespace tensormount::store {

// One file of a store.
struct Item {
  // Whether a shrunk folder has it, or any link is known or may be on a disk that is away.
  bool is_wanted() const { return in_folders > 0 || !links.empty() || !unseen_links.empty(); }

  Digest sha256{};
  uint64_t size = 0;
  uint64_t stored_bytes = 0;       // Of its pack and its record, on the disk.
  Path label;                      // What people know it by: a path that it has, or had.
  std::vector<Path> origins;       // Wherever it has been seen.
  std::vector<Path> links;         // Those origins that still lead to it.
  std::vector<Path> unseen_links;  // Those that cannot be examined.
  std::vector<Path> idle_links;    // Blobs of a Hub cache that no snapshot leads to any more.
  size_t in_folders = 0;           // How many shrunk files have these bytes.
  std::vector<Path> files;         // Their names, if they were asked for.
  uint64_t plain_bytes = 0;        // What those and the links would take as plain files.
  double bits = 0;                 // How much of a weight it keeps on average, if that is known.
  bool may_have_links = false;
  bool has_pack = false;
  bool is_rebuilt = false;  // Its record is, so it may have had other links.
  std::vector<Digest> bases;
  std::vector<Digest> dependents;
  std::exception_ptr failure;  // Its manifest cannot be read, so its bases are unknown.
};

using Inventory = std::map<Digest, Item>;

// The shrunk files of a store's folders.
struct Needs {
  struct Need {
    HeldFile held;
    ShrunkFile shrunk;
  };

  static Needs Of(const Store& store);
  // Before anything is deleted: a record that cannot be read may name any pack.
  void RequireAllKnown() const;

  std::vector<Need> files;
  std::vector<Failure> failures;
};

// Reads the records and the manifests, and looks at each link.
Inventory TakeInventory(const Store& store, const Needs& needs, Runtime& runtime);
// Walks the shrunk folders, to fill in `files`. It adds a failure for each name that leads to no record.
void AddNames(Inventory& inventory, Needs& needs, const Store& store);

// The same for one file, without its dependents.
Item Describe(const Digest& sha256, const Store& store, Runtime& runtime);

// Each after all that it rests on, and otherwise the finest first and by label.
std::vector<const Item*> BasesFirst(const Inventory& inventory);

}  // namespace tensormount::store
