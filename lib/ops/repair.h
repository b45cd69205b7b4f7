#pragma once

// Rewrites a damaged pack whose data can all be recovered.

#include "open/place.h"
#include "ops/verify.h"

namespace tensormount {

struct RepairReport {
  std::vector<Damage> mended;
  // The damage that was not repaired. Each entry is in this pack or in a base pack that this pack depends on. If any
  // entry is in this pack, the repair has changed nothing.
  std::vector<Damage> remaining;
};

// Replaces a damaged local pack with an intact copy, provided that all of its data can be recovered.
RepairReport RepairPack(const std::string& source, const OpenOptions& options, Runtime& runtime, Job& job);

}  // namespace tensormount
