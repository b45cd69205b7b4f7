#pragma once

// Reads the system's table of mounted filesystems.

#include <string>
#include <vector>

#include "base/file.h"

namespace tensormount {

struct MountedFilesystem {
  Path point;
  std::string source;
  bool is_ours = false;
  bool is_read_only = false;
  bool is_covered = false;  // Hidden by a later mount on the same directory or on an ancestor.
};

// All mounts, in the order of mounting. It reads only /proc, so a hung filesystem cannot block it.
std::vector<MountedFilesystem> MountTable();

// The filesystem that a resolved path is on, or would be on.
MountedFilesystem FilesystemOf(const Path& path, const std::vector<MountedFilesystem>& table = MountTable());

}  // namespace tensormount
