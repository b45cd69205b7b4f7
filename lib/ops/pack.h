#pragma once

#include <string>
#include <vector>

#include "open/open.h"
#include "pack/writer.h"

namespace tensormount {

struct PackOptions {
  std::optional<uint64_t> shard_size;
  std::vector<std::string> excluded;
};

struct PackReport {
  size_t files = 0;
  size_t shards = 0;
  pack::Saving total;  // A file with several names counts once. `stored` is the size of all the shards.
  pack::Savings by_type;
  std::vector<std::string> left_out;  // Beyond what was excluded, as messages call them.
};

// Packs `source`, and reads the result back from the disk before it appears at `destination`.
PackReport PackSource(const std::string& source, const OpenOptions& open, const PackOptions& options,
                      Destination destination, Runtime& runtime, Job& job);

}  // namespace tensormount
