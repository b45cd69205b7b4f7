#pragma once

// Rewrites a damaged pack whose data can all be recovered.

#include "open/place.h"
#include "ops/verify.h"

namespace tensormount {

struct RepairReport {
  std::vector<Damage> mended;
  // If any of this damage is in the pack itself, as opposed to a base, nothing has been changed.
  std::vector<Damage> remaining;
};

// Replaces a local pack with a sound copy, if it is damaged and nothing in it is lost.
RepairReport RepairPack(const std::string& source, const OpenOptions& options, Runtime& runtime, Job& job);

}  // namespace tensormount
