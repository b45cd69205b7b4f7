#pragma once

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
  bool is_repairable = false;      // Nothing is lost, and the pack that has it can be mended.
};

// Reads every tensor and original file and runs every other check, without the cache. Returns all the damage, not only
// the first.
std::vector<Damage> Verify(const Model& model, const Provenance& provenance, const Runtime& runtime, Job& job);

}  // namespace tensormount
