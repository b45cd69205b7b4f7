#pragma once

// Lists a store's packs, the files that use them, and the dependencies between them.

#include <exception>
#include <map>
#include <optional>

#include "store/find_files.h"

namespace tensormount::store {

// One stored file, identified by the SHA-256 of its content.
struct Item {
  // Whether a shrunk file or a symlink needs this file's pack. (Earlier releases replaced compressed files with
  // symlinks into the store.) A symlink that cannot be examined is assumed to need the pack.
  bool is_in_use() const { return shrunk_file_count > 0 || !links.empty() || !unreachable_links.empty(); }

  Digest sha256{};
  uint64_t size = 0;
  uint64_t stored_bytes = 0;  // The disk space that the file's pack and its `LinkRecord` take.
  Path label;                 // The name to show to the user: a current or former path, or else the hash.
  std::vector<Path> origins;  // Every path at which the file has been recorded.
  // Earlier releases replaced compressed files with symlinks into the store. These are the paths in `origins` where
  // such a symlink to this file still exists.
  std::vector<Path> links;
  // The paths in `origins` that cannot be examined, for example because their disk is not mounted.
  std::vector<Path> unreachable_links;
  // Symlinks to this file that replaced blobs in a Hugging Face cache. Only blobs that no snapshot uses are listed.
  std::vector<Path> unreferenced_links;
  size_t shrunk_file_count = 0;  // The number of shrunk files with this content.
  std::vector<Path> files;       // The paths of the shrunk files with this content. Only AddNames fills this in.
  uint64_t plain_bytes = 0;      // The space that all the user's copies of this file would take uncompressed.
  double bits = 0;               // Mean precision in bits per weight, or 0 if unknown.
  // True if symlinks from an earlier release may still point to this file. `links` may not list all of them.
  bool may_have_links = false;
  bool has_pack = false;
  // True if the file's `LinkRecord` was lost and has been recreated from the pack. `links` may then be incomplete.
  bool is_rebuilt = false;
  std::vector<Digest> bases;
  std::vector<Digest> dependents;
  // A missing pack that this file's pack depends on, directly or through other packs. Only TakeInventory sets this.
  std::optional<Digest> lost_base;
  std::exception_ptr failure;  // Set if the manifest cannot be read, in which case `bases` is unknown.
};

using Inventory = std::map<Digest, Item>;

// All the shrunk files in a store's folders. Their packs are the ones that must be kept.
struct ShrunkFileList {
  struct Entry {
    HeldFile held;
    ShrunkFile shrunk;
  };

  static ShrunkFileList Of(const Store& store);
  // Throws if the metadata of any shrunk file could not be read. Call this before deleting a pack, because that shrunk
  // file might need the pack.
  void RequireAllKnown() const;

  std::vector<Entry> files;
  std::vector<Failure> failures;
};

// Describes every file in the store. This reads each pack's manifest and `LinkRecord`, and checks whether each symlink
// that a `LinkRecord` lists still exists.
Inventory TakeInventory(const Store& store, const ShrunkFileList& shrunk_files, Runtime& runtime);
// Walks the shrunk folders to fill in Item::files. Adds a failure to `shrunk_files` for each shrunk file whose metadata
// or name has been lost.
void AddNames(Inventory& inventory, ShrunkFileList& shrunk_files, const Store& store);

// Describes one stored file as TakeInventory does, but without its dependents or the shrunk files that use it.
Item Describe(const Digest& sha256, const Store& store, Runtime& runtime);

// Sorts the stored files topologically, so that each comes after the files that are its delta bases. Files at the same
// depth are sorted by descending precision, and then by label.
std::vector<const Item*> BasesFirst(const Inventory& inventory);

}  // namespace tensormount::store
