#pragma once

#include <optional>

#include "formats/format.h"
#include "formats/sbgli1/manifest.h"

namespace tensormount::sbgli1 {

struct ShardFile {
  SourcePtr stored;
  SourcePtr content;  // Unwrapped.
};

// The file of each shard, found among the manifest's siblings by size and by hashing a few small chunks. Throws if one
// that holds data is missing.
std::vector<std::optional<ShardFile>> FindShards(const Manifest& manifest, const Input& input);

}  // namespace tensormount::sbgli1
