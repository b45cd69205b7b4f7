#pragma once

// Lists the files that a pack is made from.

#include <string>
#include <vector>

#include "open/place.h"

namespace tensormount {

// The files that belong in a pack of the path that the user gave: a whole folder, or the files of one model.
struct Originals {
  FolderPtr folder;
  std::vector<FolderEntry> entries;   // Sorted bytewise by `name`, which is the entry's path within `folder`.
  std::vector<FolderEntry> left_out;  // Excluded entries, and pipes, sockets and devices.
};

// Returns whether to leave out a file or folder. The entry's `name` is its path.
using Exclusion = std::function<bool(const FolderEntry&)>;
// Returns an Exclusion for the entries that match any of `globs`. A glob may match the whole path or its
// last component.
Exclusion ExcludeGlobs(std::vector<std::string> globs);

Originals ListOriginals(const Place& place, const OpenOptions& options, const Exclusion& is_excluded, Runtime& runtime);

}  // namespace tensormount
