#pragma once

#include <string>
#include <vector>

#include "open/open.h"
#include "ops/verify.h"

namespace tensormount {

// The files that a pack of some SOURCE should hold: all of a folder, or those of one model.
struct Originals {
  FolderPtr folder;
  std::vector<FolderEntry> entries;  // Named by their paths, in byte order.
};

// A glob in `excluded` may match a whole path or its last part.
Originals ListOriginals(const std::string& source, const OpenOptions& options, const std::vector<std::string>& excluded,
                        Runtime& runtime);

// Every file that differs from its copy in `packed`, or that only one side has.
std::vector<Damage> CompareWithOriginals(const Folder& packed, const Originals& originals, Job& job);

}  // namespace tensormount
