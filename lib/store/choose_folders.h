#pragma once

// Chooses which directories `shrink` moves into the store and mounts.

#include "store/find_files.h"

namespace tensormount::store {

// Returns the reason why `folder` must not become a shrunk folder, or nullopt if it may.
std::optional<std::string> ReasonNotToMount(const Path& folder, const Store& store);

// Returns the directories to move into the store for a `path` that is not yet in a shrunk folder. That is `path`
// itself, or the Hub cache that contains it, if that directory may be mounted. Otherwise it is the highest mountable
// directories that contain models, and only then is `find_models` called.
std::set<Path> ChooseFolders(const Path& path, const Store& store,
                             const std::function<std::vector<Path>()>& find_models);

}  // namespace tensormount::store
