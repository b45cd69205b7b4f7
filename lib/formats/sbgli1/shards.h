#pragma once

// Finds the shard files of an SBGLI1 model, which its manifest does not name.

#include <optional>

#include "formats/format.h"
#include "formats/sbgli1/manifest.h"

namespace tensormount::sbgli1 {

struct ShardFile {
  SourcePtr stored;
  SourcePtr content;  // `stored`, after undoing any gzip or zstd.
};

// Finds each shard among the files in the manifest's folder, by size and by hashing a few small chunks. Throws if a
// shard that holds data is missing.
std::vector<std::optional<ShardFile>> FindShards(const Manifest& manifest, const Input& input);

}  // namespace tensormount::sbgli1
