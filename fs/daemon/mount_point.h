#pragma once

// Checks and creates the directory that a model is mounted on.

#include <optional>

#include "base/file.h"

namespace tensormount {

// The directory that a filesystem is mounted on.
class MountPoint {
 public:
  // Throws unless `path` is absent or an empty directory. A mount whose daemon has died is unmounted first.
  static void RequireFree(const Path& path);

  // Creates any missing directories. The destructor removes them again.
  explicit MountPoint(const Path& path);
  ~MountPoint();
  MountPoint(const MountPoint&) = delete;
  MountPoint& operator=(const MountPoint&) = delete;

  const Path& path() const { return path_; }

 private:
  Path path_;
  std::optional<Path> outermost_created_;
};

}  // namespace tensormount
