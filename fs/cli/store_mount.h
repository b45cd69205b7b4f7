#pragma once

// Mounts and unmounts shrunk folders, and reports their state.

#include "cli/store_command.h"

namespace tensormount {

// The state of a shrunk folder's mount, or of the mount at STORE/mnt. Earlier releases replaced each compressed file
// with a symlink into STORE/mnt.
enum class MountState { kMounted, kUnmounted, kDead, kHung, kCovered };
std::string_view NameOf(MountState state);
MountState StateOf(const store::ShrunkFolder& folder);
MountState StateOfLinks(const store::Store& store);

// Returns the command line that runs `tensormount store COMMAND` on this store.
std::vector<std::string> StoreCommand(const std::string& command, const store::Store& store,
                                      std::span<const std::string> option_lists = {});

// Mounts the folder from a new process, unless it is mounted already. On failure, logs the reason and returns false.
bool EnsureMounted(const store::ShrunkFolder& folder);
// Mounts all of a store's folders in the same way. Also mounts STORE/mnt, if symlinks that earlier releases created may
// still point into it.
bool EnsureMounted(const store::Store& store, std::span<const std::string> option_lists);
// Unmounts the folder, if it is mounted. Unless `lazy`, waits for the daemon to exit.
void UnmountFolder(const store::ShrunkFolder& folder, bool lazy = false);

}  // namespace tensormount
