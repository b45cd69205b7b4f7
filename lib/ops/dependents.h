#pragma once

// Guards against writes that would break other packs in the same folder.

#include <map>

#include "pack/format/manifest.h"
#include "source/runtime.h"
#include "source/source.h"

namespace tensormount {

// Call this before replacing the file `path`. Throws if the replacement would make a pack in the same folder
// unreadable, because that pack uses the old file as a delta base. `new_shards` holds the new files, keyed by suffix:
// "" for `path` itself, ".001" for the next shard, and so on.
void RequireNoDependents(const Path& path, const Runtime& runtime,
                         const std::map<std::string, SourcePtr>& new_shards = {});

// Call this before saving a new pack as `path`. Throws if two packs in that folder would depend on each other: the new
// pack needs a file from an existing pack, and the existing pack needs a file from the new pack. `manifest` describes
// the new pack.
void RequireNoMutualBase(const Path& path, const pack::Manifest& manifest, const Runtime& runtime);

}  // namespace tensormount
