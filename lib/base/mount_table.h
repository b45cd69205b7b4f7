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

// Returns all mounts, oldest first. This reads only /proc, so it does not block on a hung filesystem.
std::vector<MountedFilesystem> MountTable();

// Returns the mount that contains `path`. The path need not exist, but its symlinks must already be resolved.
MountedFilesystem FilesystemOf(const Path& path, const std::vector<MountedFilesystem>& table = MountTable());

}  // namespace tensormount
