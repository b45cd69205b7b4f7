#pragma once

// Finds the folders of a training run's other checkpoints, which may contain the delta bases that a pack depends on.

#include <vector>

#include "base/file.h"

namespace tensormount {

// Trainers save each step in its own folder, such as checkpoint-200. Given a `file` in such a folder, returns the
// sibling folders that have the same owner and whose names differ only in their digits. Earlier steps come before later
// steps, and within each group the nearest step comes first.
std::vector<Path> FoldersOfOtherSteps(const Path& file);

}  // namespace tensormount
