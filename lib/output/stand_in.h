#pragma once

#include "output/merge.h"
#include "source/open_files.h"

namespace tensormount {

// ApplyMerge, such that the folder's name leads to all of the old or all of the new at every moment. A copy of the
// result is made of hard links, and swapped with the folder while that is changed. False, with nothing done, where the
// filesystem or the folder does not allow this.
bool ApplyMergeBehindStandIn(const Merge& merge, const Path& staging, const Path& folder, const OpenFiles& sources);

// Whichever of the folder and its stand-in ends up in `room` is due for removal. This first moves to `folder` what
// others have saved there, which is all that the ledger does not list.
void RescueNewcomers(const Path& room, const Path& folder);

}  // namespace tensormount
