#pragma once

// Guards against writes that would break other packs in the same folder.

#include <map>

#include "pack/format/manifest.h"
#include "source/runtime.h"
#include "source/source.h"

namespace tensormount {

// Call before replacing `path`. Throws if a pack in the same folder depends on that file as a base, unless the
// replacement works as its base too. `new_shards` has the replacement's files, keyed by their suffixes.
void RequireNoDependents(const Path& path, const Runtime& runtime,
                         const std::map<std::string, SourcePtr>& new_shards = {});

// For a pack that is about to be saved as `path`. Throws if it and a pack in that folder each need a file that the
// other holds.
void RequireNoMutualBase(const Path& path, const pack::Manifest& manifest, const Runtime& runtime);

}  // namespace tensormount
