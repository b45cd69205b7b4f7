#pragma once

// Lists the files to pack, and compares a pack with the files that it was made from.

#include <string>
#include <vector>

#include "open/place.h"
#include "ops/verify.h"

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

struct Comparison {
  std::vector<Damage> differences;    // Every file that differs from its copy, or that only one side has.
  std::vector<std::string> left_out;  // The display names of the entries that were not compared.
};

// Compares the files of the pack at `packed` with all the files that `source` names. Opens `source` in `runtime`, which
// must share no cached blocks with the pack's runtime.
Comparison CompareWithOriginals(const Place& packed, const std::string& source, const OpenOptions& options,
                                const Exclusion& is_excluded, Runtime& runtime, Job& job);

}  // namespace tensormount
