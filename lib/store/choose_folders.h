#pragma once

// Chooses which directories `shrink` moves into the store and mounts.

#include "store/find_files.h"

namespace tensormount::store {

// Returns the reason why `folder` must not become a shrunk folder, or nullopt if it may.
std::optional<std::string> ReasonNotToMount(const Path& folder, const Store& store);

// Returns the directories to move into the store in order to shrink `path`, which is not yet in a shrunk folder.
// Normally the result is `path` itself, or the whole Hugging Face cache that contains `path`. That is not possible if
// `path` is a file, or if the directory must not be mounted. This function then calls `find_models`, and returns the
// topmost mountable directories that contain those models.
std::set<Path> ChooseFolders(const Path& path, const Store& store,
                             const std::function<std::vector<Path>()>& find_models);

}  // namespace tensormount::store
