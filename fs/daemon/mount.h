#pragma once

// Mounts a read-only tree and runs its daemon.

#include <functional>
#include <string>

#include "daemon/served.h"
#include "options/mount_options.h"
#include "source/runtime.h"

namespace tensormount {

struct MountRequest {
  std::string source;  // The source name to show in the mount table.
  Path mount_point;
  MountOptions options;
  // Opens the tree to serve. It runs in the daemon, before anything is mounted. The Runtime in its result must use the
  // stop token of ProcessStop().
  std::function<Served()> open;
  std::function<void()> on_ready = [] {};  // Runs in the daemon, once the kernel has connected.
};

// Serves the tree until it is unmounted or the process is signalled. Unless the foreground option is set, this function
// forks first, and the parent exits once the tree is readable. Threads do not survive a fork, so the caller must not
// have started any.
void Mount(const MountRequest& request);

// Handles `mount -o remount`. Only the noexec option can be changed.
void Remount(const Path& mount_point, const MountOptions& options);

}  // namespace tensormount
