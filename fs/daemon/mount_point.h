#pragma once

// Examines mount points, and creates the directory to mount on.

#include <optional>

#include "base/file.h"

namespace tensormount {

// Returns the path as the mount table lists it: absolute, with symlinks resolved. Works even if the daemon has died.
Path ResolveMountPoint(const Path& path);

// Returns the source of the topmost mount at the resolved `path`, or nullopt if that is not a tensormount mount.
std::optional<std::string> SourceOfOurMount(const Path& path);
inline bool IsOurMount(const Path& path) { return SourceOfOurMount(path).has_value(); }

// Whether `path` is a tensormount mount whose daemon is alive.
bool IsServed(const Path& path);

// The state of a tensormount mount's daemon. AskDaemonState reports kHung after five seconds without an answer.
enum class DaemonState { kServing, kDead, kHung };
DaemonState AskDaemonState(const Path& path);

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
