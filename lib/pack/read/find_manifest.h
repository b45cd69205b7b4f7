#pragma once

#include "pack/format/manifest.h"
#include "source/folder.h"
#include "source/runtime.h"

namespace tensormount::pack {

struct ManifestCopy {
  Header header;
  Bytes bytes;
};

// The copy at one end of a shard, if there is one and it is intact.
std::optional<ManifestCopy> ReadManifest(const SourcePtr& shard, End end);

// From whichever copy is intact. `name` is the first shard's in `folder`, and the others are in `rest`.
Manifest FindManifest(const Folder& folder, const std::string& name, const Folder& rest, const Runtime& runtime);

}  // namespace tensormount::pack
