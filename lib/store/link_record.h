#pragma once

// The JSON record of the legacy symlinks to one stored file.

#include <vector>

#include "pack/format/manifest.h"
#include "store/origin.h"

namespace tensormount::store {

// The metadata of a stored file that legacy symlinks point to. docs/store.md has the format.
struct LinkRecord {
  // Throws kCorrupt, or kUnsupported if a later release wrote it.
  static LinkRecord Read(const Path& path);
  // Reconstructs a record from the pack's manifest, which knows only the first origin.
  static LinkRecord Rebuild(const pack::Manifest::File& file);

  void Write(const Path& path) const;
  const Origin* Find(const Path& path) const;
  // Returns attributes for a symlink whose target ends in `name`, wherever the symlink is now. They are no more
  // permissive than those of any origin that it could be a copy of. Returns nullopt if such a symlink certainly never
  // existed.
  std::optional<Origin> OriginOfAny(const std::string& name) const;

  uint64_t size = 0;
  bool is_rebuilt = false;  // Made by Rebuild, so there may be unlisted symlinks with other names and modes.
  // Never empty. An origin is kept when its symlink disappears, since the symlink may only have been moved.
  std::vector<Origin> origins;
};

}  // namespace tensormount::store
