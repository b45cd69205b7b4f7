#pragma once

// Earlier releases replaced each compressed file with a symlink into the store. A `LinkRecord` is a JSON file that
// lists all such symlinks to one stored file.

#include <vector>

#include "pack/format/manifest.h"
#include "store/origin.h"

namespace tensormount::store {

// Describes the symlinks to one stored file. Holds the file's size and, for each symlink, the path and attributes of
// the original file that the symlink replaced. docs/store.md has the format.
struct LinkRecord {
  // Reads the JSON file at `path`. Throws kCorrupt if the file is damaged, or kUnsupported if a later release wrote it.
  static LinkRecord Read(const Path& path);
  // Recreates a lost LinkRecord from the pack's manifest. The manifest has only the path from which the file was first
  // packed, so the result has just one entry in `origins`.
  static LinkRecord Rebuild(const pack::Manifest::File& file);

  void Write(const Path& path) const;
  const Origin* Find(const Path& path) const;
  // Returns the file attributes to use for any symlink to STORE/mnt/SHA256/`name`. Several entries in `origins` may
  // have that name. Symlinks can be moved and copied, so we cannot tell which entry applies. The result therefore
  // grants only the permissions that all of those entries share. Returns nullopt if such a symlink certainly never
  // existed.
  std::optional<Origin> OriginOfAny(const std::string& name) const;

  uint64_t size = 0;
  // True if the record was lost and Rebuild has recreated it. `origins` may then be incomplete: other symlinks may
  // exist, with other names and modes.
  bool is_rebuilt = false;
  // One entry for each symlink, and never empty. An entry is kept when its symlink disappears, because the symlink may
  // only have been moved.
  std::vector<Origin> origins;
};

}  // namespace tensormount::store
