#pragma once

// Lists the files that a pack is made from.

#include <string>
#include <vector>

#include "open/place.h"

namespace tensormount {

// The files to put in a pack. If the user named a folder, these are all the files in that folder. If the user named a
// model file, these are all the files of that model.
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
