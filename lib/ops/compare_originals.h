#pragma once

// Compares a pack with the files that it was made from, for `verify --against`.

#include <string>
#include <vector>

#include "ops/originals.h"
#include "ops/verify.h"

namespace tensormount {

struct Comparison {
  // Every file that differs from its copy in the pack, or that exists on only one side.
  std::vector<Damage> differences;
  std::vector<std::string> left_out;  // The display names of the entries that were not compared.
};

// Compares the files in the pack `packed` with the original files at `source`, a path or URL. Opens `source` in
// `runtime`, which must share no cached blocks with the pack's runtime.
Comparison CompareWithOriginals(const Place& packed, const std::string& source, const OpenOptions& options,
                                const Exclusion& is_excluded, Runtime& runtime, Job& job);

}  // namespace tensormount
