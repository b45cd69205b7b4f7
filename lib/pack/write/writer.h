#pragma once

// Writes a new pack. This is the entry point to the writing side of lib/pack.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pack/write/assembler.h"
#include "pack/write/plan.h"

namespace tensormount::pack {

// The files to pack, and the settings.
struct PackRequest {
  // The order matters, because a tensor can be encoded against another in this pack only if the other is planned first.
  // Tensors are planned from highest to lowest precision, and then in the order of these files.
  std::vector<FileToPack> files;
  std::vector<Manifest::Folder> folders;
  Bases bases;
  std::optional<uint64_t> shard_size;
  uint32_t parity = 0;
  Goal goal = Goal::kFast;
};

struct Saving {
  uint64_t original = 0;
  uint64_t stored = 0;
};
// Sizes before and after packing, keyed by the name of the element type. Non-tensor data has the key "other".
using Savings = std::map<std::string_view, Saving>;

struct Written {
  Savings savings;
  uint64_t parity_bytes = 0;
  InterimSuffixes interim_suffixes;
};

// Writes the pack's shards into `output`. Deterministic: the same `request` always gives the same bytes.
Written WritePack(const PackRequest& request, const StagedOutput& output, Runtime& runtime, Job& job);

}  // namespace tensormount::pack
