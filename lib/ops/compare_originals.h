#pragma once

// Compares a pack with the files that it was made from, for `verify --against`.

#include <string>
#include <vector>

#include "ops/originals.h"
#include "ops/verify.h"

namespace tensormount {

struct Comparison {
  std::vector<Damage> differences;    // Every file that differs from its copy, or that only one side has.
  std::vector<std::string> left_out;  // The display names of the entries that were not compared.
};

// Compares the files of the pack at `packed` with all the files that `source` names. Opens `source` in `runtime`, which
// must share no cached blocks with the pack's runtime.
Comparison CompareWithOriginals(const Place& packed, const std::string& source, const OpenOptions& options,
                                const Exclusion& is_excluded, Runtime& runtime, Job& job);

}  // namespace tensormount
