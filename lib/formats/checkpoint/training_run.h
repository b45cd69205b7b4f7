#pragma once

// Finds the latest step in a training run's folder, and the weights within a step.

#include <optional>
#include <string>

#include "source/folder.h"

namespace tensormount {

// Finds the subfolder of a training step that holds the weights, as opposed to other training state, if it has a
// checkpoint.
std::optional<std::string> FindWeightsFolder(const Folder& step);
// The subfolder that a trainer's tracker file (such as `latest`) names, or else Orbax's latest finished step.
std::optional<std::string> FindLatestStep(const Folder& folder);

}  // namespace tensormount
