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
  std::vector<std::string> files;  // The damaged files, as paths under the model's files/ directory.
  bool is_repairable = false;      // No data is lost, and `repair` can fix the damaged pack.
};

// Reads every tensor and original file, bypassing the cache, and runs every other check. Returns all the damage, not
// only the first. `sound_files` have already been verified, so tensors that are just byte ranges of those files are
// not read again.
std::vector<Damage> Verify(const Model& model, const Provenance& provenance, const Runtime& runtime, Job& job,
                           std::span<const SourcePtr> sound_files = {});

// Returns one source per tensor: the data that still needs checking once `files` have been checked. The source is empty
// if the tensor consists only of byte ranges of `files`. For example, most tensors in a pack are byte ranges of the
// packed files.
std::vector<SourcePtr> DataNotCoveredBy(std::span<const SourcePtr> files, const Model& model);

}  // namespace tensormount
