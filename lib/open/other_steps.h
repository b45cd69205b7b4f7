#pragma once

// Finds the folders of a training run's other checkpoints, where a pack's bases may be.

#include <vector>

#include "base/file.h"

namespace tensormount {

// Trainers give each step a folder, such as checkpoint-200. For a file in one, these are the neighbouring folders that
// have the same owner and whose names differ only in their numbers: the earlier ones first, and the nearest first.
std::vector<Path> FoldersOfOtherSteps(const Path& file);

}  // namespace tensormount
