#pragma once

#include <map>

#include "pack/format/manifest.h"
#include "source/runtime.h"
#include "source/source.h"

namespace tensormount {

// For a command that is about to replace `path`. Throws if a pack in the same folder needs that file as a base, unless
// the replacement serves as well. `new_shards` has the replacement's files by their suffixes.
void RequireNoDependents(const Path& path, const Runtime& runtime,
                         const std::map<std::string, SourcePtr>& new_shards = {});

// For a pack that is about to be saved as `path`. Throws if it and a pack in that folder each need a file that the
// other holds.
void RequireNoMutualBase(const Path& path, const pack::Manifest& manifest, const Runtime& runtime);

}  // namespace tensormount
