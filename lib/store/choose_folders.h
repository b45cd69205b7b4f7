#pragma once

#include "store/walk.h"

namespace tensormount::store {

// Why a folder is not to be put behind a mount. None if it may be.
std::optional<std::string> WhyNotMounted(const Path& folder, const Store& store);

// The folders to take in for a PATH that is in no shrunk folder: itself or its Hub cache if that may be mounted, or
// else the highest folders below that hold models. `find_models` is called only then.
std::set<Path> ChooseFolders(const Path& path, const Store& store,
                             const std::function<std::vector<Path>()>& find_models);

}  // namespace tensormount::store
