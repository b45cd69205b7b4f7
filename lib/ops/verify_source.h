#pragma once

#include <string>
#include <vector>

#include "open/place.h"
#include "ops/verify_opened.h"

namespace tensormount {

struct Verification {
  std::vector<VerifiedModel> models;
  std::vector<std::string> other_files;  // In the folder, but no part of a model that we read, and so not checked.
};

// Verifies the model at `place`, or if that is a folder every model under it. Throws if the only one does not open.
Verification VerifyPlace(const Place& place, const OpenOptions& options, Runtime& runtime, Job& job);

}  // namespace tensormount
