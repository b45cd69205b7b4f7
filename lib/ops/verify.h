#pragma once

#include <string>
#include <vector>

#include "model/model.h"
#include "source/stream.h"

namespace tensormount {

// One failed check, and the tensors that cannot be read because of it.
struct Damage {
  std::string message;
  std::vector<std::string> tensors;
};

// Reads every tensor and runs every other check, without the cache. Returns all the damage, not only the first.
std::vector<Damage> Verify(const Model& model, Job& job);

}  // namespace tensormount
