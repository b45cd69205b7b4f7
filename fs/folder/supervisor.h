#pragma once

// Keeps a shrunk folder (a folder that `shrink` has compressed) mounted. One process serves the mount, and another
// compresses new files in the background. The supervisor restarts either process if it dies.

#include <functional>

#include "store/shrunk_folder.h"

namespace tensormount::folder {

// The two jobs of a mounted folder. Each runs in its own process.
struct FolderProcesses {
  std::function<void(const std::function<void()>& on_ready)> serve;
  std::function<void()> shrink_in_background;  // Runs at idle priority. If it fails, the mount is not affected.
};

// Starts both `processes`, and restarts either if it dies, until the folder is unmounted or this process is signalled.
// Unless `is_in_foreground` is set, this forks first, and the parent exits once the folder is mounted. The caller must
// not have started any thread. Returns the exit status.
int Supervise(const store::ShrunkFolder& folder, const FolderProcesses& processes, bool is_in_foreground);

}  // namespace tensormount::folder
