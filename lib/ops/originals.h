#pragma once

// Lists the files that a pack is made from.

#include <string>
#include <vector>

#include "open/place.h"

namespace tensormount {

// The files that a pack of some SOURCE should hold: all of a folder, or those of one model.
struct Originals {
  FolderPtr folder;
  std::vector<FolderEntry> entries;   // Named by their paths, in byte order.
  std::vector<FolderEntry> left_out;  // Excluded entries, and pipes, sockets and devices.
};

// Says whether to leave out a file or folder, given by its path.
using Exclusion = std::function<bool(const FolderEntry&)>;
// A glob may match a whole path or its last part.
Exclusion ExcludeGlobs(std::vector<std::string> globs);

Originals ListOriginals(const Place& place, const OpenOptions& options, const Exclusion& is_excluded, Runtime& runtime);

}  // namespace tensormount
