#pragma once

// The summary of a pack that has just been written.

#include "base/json.h"
#include "pack/write/writer.h"

namespace tensormount {

struct PackReport {
  Digest pin{};
  size_t files = 0;
  size_t shards = 0;
  // The sizes before and after packing. A file with several names counts once. `stored` is the size of all the shards.
  pack::Saving total;
  pack::Savings by_type;
  uint64_t parity_bytes = 0;
  std::vector<std::string> bases;            // The packs and ordinary files that the pack depends on.
  std::vector<std::string> bases_elsewhere;  // Those of `bases` that a reader will not find automatically.
  std::vector<std::string> plain_bases;      // Those of `bases` that are ordinary, unpacked files.
  // The entries that were left out automatically, and not at the user's request. These are pipes, sockets, devices, and
  // the other revisions of a Hugging Face repository.
  std::vector<std::string> left_out;
};

// The report as `pack --json` prints it.
Json AsJson(const PackReport& report);

// Warns about files that were left out of the pack, and about files that the user must keep for the pack to
// stay readable.
void WarnOfDependencies(const PackReport& report, const Runtime& runtime);

}  // namespace tensormount
