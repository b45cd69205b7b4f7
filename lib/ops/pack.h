#pragma once

#include <string>
#include <vector>

#include "open/open.h"
#include "pack/write/writer.h"

namespace tensormount {

struct PackOptions {
  std::optional<uint64_t> shard_size;
  std::vector<std::string> excluded;
  std::vector<std::string> bases;  // SOURCEs, as the user typed them.
  std::optional<uint32_t> parity;  // As a percentage. A pack that takes its source's place keeps that one's.
  bool smallest = false;
};

struct PackReport {
  Digest pin{};
  size_t files = 0;
  size_t shards = 0;
  pack::Saving total;  // A file with several names counts once. `stored` is the size of all the shards.
  pack::Savings by_type;
  uint64_t parity_bytes = 0;
  std::vector<std::string> bases;            // The packs and plain files that it cannot be read without.
  std::vector<std::string> bases_elsewhere;  // Those of them that a reader will not find by itself.
  std::vector<std::string> plain_bases;      // Those of them that are no packs.
  std::vector<std::string> left_out;         // Beyond what was excluded, as messages call them.
};

// Packs `source`, and reads the result back from the disk before it appears at `destination`.
PackReport PackSource(const std::string& source, const OpenOptions& open, const PackOptions& options,
                      Destination destination, Runtime& runtime, Job& job);

}  // namespace tensormount
