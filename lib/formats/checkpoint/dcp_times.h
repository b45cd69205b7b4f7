#pragma once

#include "formats/checkpoint/checkpoint.h"

namespace tensormount::dcp {

// A save writes its metadata last. If a second save into the same folder is killed, the old metadata then describes
// files of which some are new, and nothing but their times shows it. Throws kAmbiguous for files on a disk whose times
// suggest that.
void RequireOneSave(const Checkpoint& checkpoint);

}  // namespace tensormount::dcp
