#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

#include "daemon/served.h"
#include "source/runtime.h"

namespace tensormount {

struct MountOptions {
  bool foreground = false;
  bool allow_other = false;
  bool auto_unmount = false;
  bool noexec = false;
  std::optional<uid_t> uid;
  std::optional<gid_t> gid;
  std::optional<mode_t> umask;  // None: no more readers than the source has.
};

struct MountRequest {
  std::string source;  // For the mount table.
  Path mount_point;
  MountOptions options;
  // Runs in the daemon, before anything is mounted. Its runtime must stop with ProcessStop.
  std::function<Served()> open;
  std::function<void()> on_ready = [] {};  // In the daemon too.
};

// Throws if this process cannot use FUSE at all.
void RequireFuse();

// Serves until unmounted or signalled. Unless in the foreground it forks first, and the parent exits once the tree is
// readable, so no thread may have been started yet.
void Mount(const MountRequest& request);

}  // namespace tensormount
