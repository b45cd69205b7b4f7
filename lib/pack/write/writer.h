#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pack/write/assembler.h"
#include "pack/write/plan.h"

namespace tensormount::pack {

struct Order {
  std::vector<FileToPack> files;  // A tensor may be coded against those in earlier ones, and against finer types.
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
// By the name of the element type, or "other".
using Savings = std::map<std::string_view, Saving>;

struct Written {
  Savings savings;
  uint64_t parity_bytes = 0;
  InterimSuffixes interim_suffixes;
};

// Writes the pack's shards into `output`. The bytes depend on nothing but the order.
Written WritePack(const Order& order, const StagedOutput& output, Runtime& runtime, Job& job);

}  // namespace tensormount::pack
