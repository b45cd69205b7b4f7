#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/staged_output.h"
#include "model/dtype.h"
#include "source/stream.h"

namespace tensormount::pack {

// A run of a file that holds elements of one type, or with a null type anything else.
struct Region {
  Extent extent;
  const DType* dtype = nullptr;
};

struct FileToPack {
  std::string path;
  SourcePtr content;
  std::vector<Region> tensors;  // In any order. They may overlap, and need not cover the file.
};

struct Saving {
  uint64_t original = 0;
  uint64_t stored = 0;
};
// By the name of the element type, or "other".
using Savings = std::map<std::string_view, Saving>;

// Writes the pack's shards into `output`. The bytes depend on nothing but the arguments' content.
Savings WritePack(const std::vector<FileToPack>& files, const std::vector<std::string>& folders,
                  std::optional<uint64_t> shard_size, const StagedOutput& output, Job& job);

}  // namespace tensormount::pack
