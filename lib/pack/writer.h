#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/dtype.h"
#include "output/staged_output.h"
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
  std::vector<Region> tensors;    // In any order. They may overlap, and need not cover the file.
  std::optional<size_t> same_as;  // The position of an earlier file that this is another name for.
};

struct Saving {
  uint64_t original = 0;
  uint64_t stored = 0;
};
// By the name of the element type, or "other".
using Savings = std::map<std::string_view, Saving>;

struct Written {
  Savings savings;
  std::map<std::string, std::string> interim_suffixes;  // For StagedOutput::Commit.
};

// Writes the pack's shards into `output`. The bytes depend on nothing but the arguments' content.
Written WritePack(const std::vector<FileToPack>& files, const std::vector<std::string>& folders,
                  std::optional<uint64_t> shard_size, const StagedOutput& output, Job& job);

}  // namespace tensormount::pack
