#pragma once

// Mounts and unmounts the folders that `shrink` has compressed, and reports their state.

#include "cli/store_command.h"

namespace tensormount {

// The state of one of a store's mounts. kDead means that the daemon has exited, and kHung that it does not answer.
// kCovered means that another mount hides this one.
enum class MountState { kMounted, kUnmounted, kDead, kHung, kCovered };
std::string_view NameOf(MountState state);
MountState StateOf(const store::ShrunkFolder& folder);
// Returns the state of the mount at STORE/mnt. Earlier tensormount releases replaced each compressed file with a
// symlink into that directory.
MountState StateOfLinks(const store::Store& store);

// Returns the command line that runs `tensormount store COMMAND` on this store.
std::vector<std::string> StoreCommand(const std::string& command, const store::Store& store,
                                      std::span<const std::string> option_lists = {});

// Mounts the folder from a new process, unless it is mounted already. On failure, logs the reason and returns false.
bool EnsureMounted(const store::ShrunkFolder& folder);
// Mounts all of a store's folders from a new process. Also mounts STORE/mnt if it may still be needed: earlier
// tensormount releases replaced each compressed file with a symlink into that directory.
bool EnsureMounted(const store::Store& store, std::span<const std::string> option_lists);
// Unmounts the folder, if it is mounted. Unless `lazy`, waits for the daemon to exit.
void UnmountFolder(const store::ShrunkFolder& folder, bool lazy = false);

}  // namespace tensormount
