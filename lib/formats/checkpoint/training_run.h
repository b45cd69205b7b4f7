#pragma once

// Finds the latest step in a training run's folder, and the weights within a step.

#include <optional>
#include <string>

#include "source/folder.h"

namespace tensormount {

// Given the folder of one training step, returns the subfolder whose checkpoint holds the weights rather than other
// training state. Returns nullopt if there is none.
std::optional<std::string> FindWeightsFolder(const Folder& step);
// Returns the subfolder of a training run's latest step. Trainers name that step in a small file such as `latest`. If
// there is no such file, this looks for the latest finished Orbax step.
std::optional<std::string> FindLatestStep(const Folder& folder);

}  // namespace tensormount
