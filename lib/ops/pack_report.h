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
  std::vector<std::string> left_out;         // Files and revisions that were left out without being excluded.
};

// The report as `pack --json` prints it.
Json AsJson(const PackReport& report);

// Warns about files that were left out, and about bases that the user must keep for the pack to stay readable.
void WarnOfDependencies(const PackReport& report, const Runtime& runtime);

}  // namespace tensormount
