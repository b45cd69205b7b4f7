#pragma once

// Guards against writes that would break other packs in the same folder.

#include <map>

#include "pack/format/manifest.h"
#include "source/runtime.h"
#include "source/source.h"

namespace tensormount {

// Call this before replacing the file `path`. Throws if a pack in the same folder stores differences from that file,
// and could not be read with the replacement. `new_shards` holds the replacement's files, keyed by what each adds to
// `path`, such as "" or ".001".
void RequireNoDependents(const Path& path, const Runtime& runtime,
                         const std::map<std::string, SourcePtr>& new_shards = {});

// Call this before saving the pack with `manifest` as `path`. Throws if that pack and another in the same folder would
// each depend on a file that the other holds.
void RequireNoMutualBase(const Path& path, const pack::Manifest& manifest, const Runtime& runtime);

}  // namespace tensormount
