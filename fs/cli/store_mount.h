#pragma once

// Mounts and unmounts shrunk folders, and tells their state.

#include "cli/store_command.h"

namespace tensormount {

// Of a shrunk folder, or of the mount that links lead into.
enum class MountState { kMounted, kUnmounted, kDead, kHung, kCovered };
std::string_view NameOf(MountState state);
MountState StateOf(const store::ShrunkFolder& folder);
MountState StateOfLinks(const store::Store& store);

// The words that run `store COMMAND` on this store.
std::vector<std::string> StoreCommand(const std::string& command, const store::Store& store,
                                      std::span<const std::string> option_lists = {});

// Mounts it unless it is, in a new process. Returns whether it is mounted, having said why not.
bool EnsureMounted(const store::ShrunkFolder& folder);
// All of a store's folders, and its links.
bool EnsureMounted(const store::Store& store, std::span<const std::string> option_lists);
// Unless `lazy`, it returns once the daemon has gone. It is no error if it was not mounted.
void UnmountFolder(const store::ShrunkFolder& folder, bool lazy = false);

}  // namespace tensormount
