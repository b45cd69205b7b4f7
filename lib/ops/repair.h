#pragma once

// Rewrites a damaged pack whose data can all be recovered.

#include "open/place.h"
#include "ops/verify.h"

namespace tensormount {

struct RepairReport {
  std::vector<Damage> mended;
  // The damage that was not repaired. If any of it is in the pack itself, rather than in a pack that it depends on, the
  // pack has been left unchanged.
  std::vector<Damage> remaining;
};

// Replaces a damaged local pack with an intact copy, provided that all of its data can be recovered.
RepairReport RepairPack(const std::string& source, const OpenOptions& options, Runtime& runtime, Job& job);

}  // namespace tensormount
