#pragma once

#include <functional>

#include "store/shrunk_folder.h"

namespace tensormount::folder {

// What runs for a mounted folder, each in a process of its own.
struct FolderProcesses {
  std::function<void(const std::function<void()>& on_ready)> serve;
  std::function<void()> keep_small;  // At idle priority. Its failure never touches the mount.
};

// Starts both, and starts either again if it dies, until the folder is unmounted or this process is signalled. Unless
// in the foreground it forks first, and the parent exits once the folder is mounted. No thread may have been started
// yet. Returns the exit status.
int Supervise(const store::ShrunkFolder& folder, const FolderProcesses& processes, bool is_in_foreground);

}  // namespace tensormount::folder
