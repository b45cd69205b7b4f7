#pragma once

#include <optional>
#include <string>

#include "base/file.h"
#include "base/hash.h"

namespace tensormount::store {

// A symlink to STORE/mnt/SHA256/NAME, which release ded5e09 left in the place of a file.
struct Link {
  // None if `path` is anything else. It never asks the mount.
  static std::optional<Link> At(const Path& path);

  Path target() const { return store / "mnt" / Hex(sha256) / name; }
  bool operator==(const Link&) const = default;

  Path store;
  Digest sha256{};
  std::string name;
};

// Where the symlinks from `path` end, short of any store.
Path LastStep(Path path);

}  // namespace tensormount::store
