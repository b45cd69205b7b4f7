#pragma once

#include <string>
#include <vector>

#include "base/file.h"

namespace tensormount {

struct MountedFilesystem {
  Path point;
  std::string source;
  bool is_ours = false;
  bool is_read_only = false;
  bool is_covered = false;  // By a later mount, on the same folder or on one above it.
};

// In the order of mounting. It asks no filesystem, so one that hangs cannot hold it up.
std::vector<MountedFilesystem> MountTable();

// The filesystem that a resolved path is on, or would be on.
MountedFilesystem FilesystemOf(const Path& path);

}  // namespace tensormount
