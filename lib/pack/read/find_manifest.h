#pragma once

// Finds an intact copy of a pack's manifest, which is stored twice.

#include "pack/format/manifest.h"
#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount::pack {

struct ManifestCopy {
  Header header;
  Bytes bytes;
};

// Returns the copy of the manifest at one end of a shard, if there is one and it is intact.
std::optional<ManifestCopy> ReadManifest(const SourcePtr& shard, End end);

// Finds and parses an intact copy of the manifest. `name` is the file name of the first shard in `folder`. The other
// shards are in `rest`.
Manifest FindManifest(const Folder& folder, const std::string& name, const Folder& rest, const Runtime& runtime);

}  // namespace tensormount::pack
