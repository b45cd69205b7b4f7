#pragma once

#include <functional>
#include <string>

#include "daemon/served.h"
#include "options/mount_options.h"
#include "source/runtime.h"

namespace tensormount {

struct MountRequest {
  std::string source;  // For the mount table.
  Path mount_point;
  MountOptions options;
  // Runs in the daemon, before anything is mounted. Its runtime must stop with ProcessStop.
  std::function<Served()> open;
  std::function<void()> on_ready = [] {};  // In the daemon too.
};

// Serves until unmounted or signalled. Unless in the foreground it forks first, and the parent exits once the tree is
// readable, so no thread may have been started yet.
void Mount(const MountRequest& request);

// Of what a mount was given, only noexec can change.
void Remount(const Path& mount_point, const MountOptions& options);

}  // namespace tensormount
