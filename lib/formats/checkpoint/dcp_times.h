#pragma once

// Uses timestamps to detect a distributed checkpoint that mixes two saves.

#include "formats/checkpoint/checkpoint.h"

namespace tensormount::dcp {

// A save writes its metadata last. If a second save into the same folder is killed, the old metadata describes a
// mixture of old and new files, and only their timestamps show that. Throws kAmbiguous if the timestamps of local files
// suggest such a mixture.
void RequireOneSave(const Checkpoint& checkpoint);

}  // namespace tensormount::dcp
