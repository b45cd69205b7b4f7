#pragma once

// Recognises symlinks that point into a store's mount.

#include <optional>
#include <string>

#include "base/file.h"
#include "base/hash.h"

namespace tensormount::store {

// A symlink to STORE/mnt/SHA256/NAME. Stores written by release ded5e09 have these in place of shrunk files.
struct Link {
  // Returns nullopt if `path` is not such a symlink. It reads only the link, and never accesses the mount.
  static std::optional<Link> At(const Path& path);

  Path target() const { return store / "mnt" / Hex(sha256) / name; }
  bool operator==(const Link&) const = default;

  Path store;
  Digest sha256{};
  std::string name;
};

// Follows symlinks from `path`, but stops at one that points into a store or stands for a shrunk file.
Path LastStep(Path path);

}  // namespace tensormount::store
