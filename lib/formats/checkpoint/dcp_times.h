#pragma once

// Uses timestamps to detect a distributed checkpoint that mixes two saves.

#include "formats/checkpoint/checkpoint.h"

namespace tensormount::dcp {

// Throws kAmbiguous if the timestamps of local files suggest that the checkpoint mixes two saves. PyTorch writes the
// metadata last. So killing a second save into the same folder leaves the old metadata beside a mixture of old and new
// data files. Only the timestamps reveal the mixture.
void RequireOneSave(const Checkpoint& checkpoint);

}  // namespace tensormount::dcp
