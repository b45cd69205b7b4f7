#pragma once

// Reads a model's data, runs its checks and collects the damage.

#include <string>
#include <vector>

#include "open/opened.h"
#include "source/runtime.h"
#include "source/stream.h"

namespace tensormount {

// One failed check, and what cannot be read because of it.
struct Damage {
  std::string message;
  std::vector<std::string> tensors;
  std::vector<std::string> files;  // Under files/.
  bool is_repairable = false;      // No data is lost, and `repair` can fix the damaged pack.
};

// Reads every tensor and original file and runs every other check, without the cache. Returns all the damage, not only
// the first. Tensors that are mere ranges of `sound_files` are not read again.
std::vector<Damage> Verify(const Model& model, const Provenance& provenance, const Runtime& runtime, Job& job,
                           std::span<const SourcePtr> sound_files = {});

// The data of each tensor, with an empty source for each tensor that is only ranges of `files`, as most in a pack are.
std::vector<SourcePtr> DataNotCoveredBy(std::span<const SourcePtr> files, const Model& model);

}  // namespace tensormount
