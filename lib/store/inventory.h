#pragma once

// Lists a store's packs, the files that use them, and the dependencies between them.

#include <exception>
#include <map>

#include "store/find_files.h"

namespace tensormount::store {

// One stored file, identified by the SHA-256 of its content.
struct Item {
  // Whether a shrunk file or a legacy symlink uses this pack. A symlink that cannot be examined counts as a use.
  bool is_in_use() const { return shrunk_file_count > 0 || !links.empty() || !unreachable_links.empty(); }

  Digest sha256{};
  uint64_t size = 0;
  uint64_t stored_bytes = 0;             // The disk space of its pack and its record.
  Path label;                            // The name to show to the user: a current or former path, or else the hash.
  std::vector<Path> origins;             // Every path at which the file has been recorded.
  std::vector<Path> links;               // The origins that are still legacy symlinks to this file.
  std::vector<Path> unreachable_links;   // The origins that cannot be examined, as on an unmounted disk.
  std::vector<Path> unreferenced_links;  // Legacy symlinks among a Hub cache's blobs that no snapshot refers to.
  size_t shrunk_file_count = 0;          // The number of shrunk files with this content.
  std::vector<Path> files;               // The paths of those shrunk files. Only AddNames fills this in.
  uint64_t plain_bytes = 0;     // The space that the shrunk files and legacy symlinks would take as plain files.
  double bits = 0;              // Mean precision in bits per weight, or 0 if unknown.
  bool may_have_links = false;  // A legacy symlink may point to it, perhaps one that is not recorded.
  bool has_pack = false;
  bool is_rebuilt = false;  // The record was rebuilt from the pack, so there may be symlinks that it does not list.
  std::vector<Digest> bases;
  std::vector<Digest> dependents;
  std::exception_ptr failure;  // Set if the manifest cannot be read, in which case `bases` is unknown.
};

using Inventory = std::map<Digest, Item>;

// All shrunk files in a store's folders, which determine the packs that must be kept.
struct ShrunkFileList {
  struct Entry {
    HeldFile held;
    ShrunkFile shrunk;
  };

  static ShrunkFileList Of(const Store& store);
  // Throws if any record could not be read. Call this before deleting a pack, since that record may refer to it.
  void RequireAllKnown() const;

  std::vector<Entry> files;
  std::vector<Failure> failures;
};

// Reads every record and manifest, and examines each legacy symlink.
Inventory TakeInventory(const Store& store, const ShrunkFileList& shrunk_files, Runtime& runtime);
// Walks the shrunk folders to fill in Item::files. Adds a failure to `shrunk_files` for each shrunk file that has lost
// its record or its name.
void AddNames(Inventory& inventory, ShrunkFileList& shrunk_files, const Store& store);

// Describes one stored file as TakeInventory does, but without its dependents or the shrunk files that use it.
Item Describe(const Digest& sha256, const Store& store, Runtime& runtime);

// Sorts topologically, with each item after all of its bases. Within a level, higher precision comes first, and then
// the order is by label.
std::vector<const Item*> BasesFirst(const Inventory& inventory);

}  // namespace tensormount::store
