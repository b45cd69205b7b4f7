#pragma once

#include <optional>

#include "base/file.h"

namespace tensormount {

// Absolute, with symlinks resolved, as the mount table has it. It works on a mount whose daemon has died.
Path ResolveMountPoint(const Path& path);

// What the uppermost mount at a resolved path was mounted from, if it is one of ours.
std::optional<std::string> SourceOfOurMount(const Path& path);
inline bool IsOurMount(const Path& path) { return SourceOfOurMount(path).has_value(); }

// The same, and its daemon is alive.
bool IsServed(const Path& path);

// For one of our mounts. It answers within seconds.
enum class DaemonState { kServing, kDead, kHung };
DaemonState AskDaemonState(const Path& path);

// The directory under a mount.
class MountPoint {
 public:
  // Throws if it is in use. Clears away a mount whose daemon has died.
  static void RequireFree(const Path& path);

  // Creates what is missing, and removes that again.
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
