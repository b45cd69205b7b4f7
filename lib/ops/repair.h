#pragma once

#include "open/place.h"
#include "ops/verify.h"

namespace tensormount {

struct RepairReport {
  std::vector<Damage> mended;
  std::vector<Damage> remaining;  // If any of it is the pack's own, nothing has been changed.
};

// Replaces a local pack with a sound copy, if it is damaged and nothing in it is lost.
RepairReport RepairPack(const std::string& source, const OpenOptions& options, Runtime& runtime, Job& job);

}  // namespace tensormount
