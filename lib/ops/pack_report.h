#pragma once

// The summary of a pack that has just been written.

#include "base/json.h"
#include "pack/write/writer.h"

namespace tensormount {

struct PackReport {
  Digest pin{};
  size_t files = 0;
  size_t shards = 0;
  pack::Saving total;  // A file with several names counts once. `stored` is the size of all the shards.
  pack::Savings by_type;
  uint64_t parity_bytes = 0;
  std::vector<std::string> bases;            // The packs and plain files that the pack depends on.
  std::vector<std::string> bases_elsewhere;  // The bases that a reader will not find automatically.
  std::vector<std::string> plain_bases;      // The bases that are plain files.
  std::vector<std::string> left_out;  // The display names of what was left out, other than by the user's exclusions.
};

// As `pack --json` prints it.
Json AsJson(const PackReport& report);

// Warns of what the user has to know in order to keep the pack readable.
void WarnOfDependencies(const PackReport& report, const Runtime& runtime);

}  // namespace tensormount
