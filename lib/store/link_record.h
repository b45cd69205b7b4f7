#pragma once

// Earlier releases left a symlink in place of each compressed file. This JSON file lists the symlinks to one stored
// file.

#include <vector>

#include "pack/format/manifest.h"
#include "store/origin.h"

namespace tensormount::store {

// A stored file's size, and the paths and attributes of the files that an earlier release replaced with symlinks to it.
// docs/store.md has the format.
struct LinkRecord {
  // Reads the JSON file at `path`. Throws kCorrupt if the file is damaged, or kUnsupported if a later release wrote it.
  static LinkRecord Read(const Path& path);
  // Recreates a lost LinkRecord from the pack's manifest. The manifest has only the path from which the file was first
  // packed, so the result has just one entry in `origins`.
  static LinkRecord Rebuild(const pack::Manifest::File& file);

  void Write(const Path& path) const;
  const Origin* Find(const Path& path) const;
  // Returns the file attributes for a symlink whose target ends in `name`, wherever that symlink is now. The symlink
  // could be a copy of any entry in `origins` with that name, so the result grants only the permissions that all those
  // entries grant. Returns nullopt if it is certain that no such symlink ever existed.
  std::optional<Origin> OriginOfAny(const std::string& name) const;

  uint64_t size = 0;
  // True if Rebuild made this object. There may then be symlinks, with other names and modes, that `origins` lacks.
  bool is_rebuilt = false;
  // One entry for each symlink, and never empty. An entry is kept when its symlink disappears, because the symlink may
  // only have been moved.
  std::vector<Origin> origins;
};

}  // namespace tensormount::store
