#pragma once

// Recognises the symlinks that earlier releases left in place of compressed files.

#include <optional>
#include <string>

#include "base/file.h"
#include "base/hash.h"

namespace tensormount::store {

// A symlink to STORE/mnt/SHA256/NAME. An earlier tensormount release (commit ded5e09) replaced each compressed file
// with such a symlink.
struct Link {
  // Parses the symlink at `path`, or returns nullopt if `path` is not a symlink to STORE/mnt/SHA256/NAME. Only the
  // symlink is read, so the mount at STORE/mnt is never accessed.
  static std::optional<Link> At(const Path& path);

  Path target() const { return store / "mnt" / Hex(sha256) / name; }
  bool operator==(const Link&) const = default;

  Path store;
  Digest sha256{};
  std::string name;
};

// Follows symlinks from `path`, and returns the last path reached. Stops at a symlink that points into STORE/mnt, and
// at the placeholder symlink of a shrunk file.
Path LastStep(Path path);

}  // namespace tensormount::store
