#pragma once

// Verifies everything at a path or URL: one model, or all the models in a folder or archive.

#include <string>
#include <vector>

#include "open/place.h"
#include "ops/verify_opened.h"

namespace tensormount {

struct Verification {
  std::vector<VerifiedModel> models;
  // Files in the folder that belong to no recognised model, and so were not checked.
  std::vector<std::string> other_files;
};

// Verifies the model at `place` or, for a folder, every model under it. Throws if there is only one model and it
// does not open.
Verification VerifyPlace(const Place& place, const OpenOptions& options, Runtime& runtime, Job& job);

}  // namespace tensormount
