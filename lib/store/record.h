#pragma once

#include <vector>

#include "pack/format/manifest.h"
#include "store/origin.h"

namespace tensormount::store {

// What the store knows of a file that links lead to, beyond its bytes. docs/store.md has the format.
struct Record {
  // Throws kCorrupt, or kUnsupported if a later release wrote it.
  static Record Read(const Path& path);
  // From what its pack says, which is only the first origin.
  static Record Rebuild(const pack::Manifest::File& file);

  void Write(const Path& path) const;
  const Origin* Find(const Path& path) const;
  // For a link that ends in `name`, wherever it is now: no more open than any that it could be a copy of. None if there
  // has certainly never been such a link.
  std::optional<Origin> OriginOfAny(const std::string& name) const;

  uint64_t size = 0;
  bool is_rebuilt = false;      // So there may be links with other names and modes.
  std::vector<Origin> origins;  // Never empty. They stay when their links go, since those may have been moved.
};

}  // namespace tensormount::store
