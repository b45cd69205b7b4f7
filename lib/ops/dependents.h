#pragma once

#include <map>

#include "source/runtime.h"
#include "source/source.h"

namespace tensormount {

// For a command that is about to replace `path`. Throws if that is a pack which another pack in its folder needs as a
// base, unless the replacement serves as well. `new_shards` has the replacement's files by their suffixes.
void RequireNoDependents(const Path& path, const Runtime& runtime,
                         const std::map<std::string, SourcePtr>& new_shards = {});

}  // namespace tensormount
