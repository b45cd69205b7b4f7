#pragma once

// Chooses which directories `shrink` moves into the store and mounts.

#include "store/find_files.h"

namespace tensormount::store {

// Returns the reason why `folder` must not become a shrunk folder, or nullopt if it may.
std::optional<std::string> ReasonNotToMount(const Path& folder, const Store& store);

// Returns the directories to move into the store, for a `path` that is not yet in a shrunk folder. Normally the result
// is `path` itself, or the whole Hugging Face cache if `path` is in one. If `path` is a file, or that directory must
// not be mounted, this calls `find_models` and returns the topmost mountable directories that contain models.
std::set<Path> ChooseFolders(const Path& path, const Store& store,
                             const std::function<std::vector<Path>()>& find_models);

}  // namespace tensormount::store
