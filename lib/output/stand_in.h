#pragma once

// Updates a directory atomically by swapping in a temporary copy of it (the stand-in).

#include "output/merge.h"
#include "source/open_files.h"

namespace tensormount {

// Like ApplyMerge, but at every moment the path `folder` shows either all of the old files or all of the new ones. It
// builds a hard-linked copy of the result, and swaps that with the directory while the directory is being changed.
// Returns false, having changed nothing, if the filesystem or the directory does not allow this.
bool ApplyMergeBehindStandIn(const Merge& merge, const Path& staging, const Path& folder, const OpenFiles& sources);

// Moves files that other processes created during the swap back into `folder`. `swap_staging` is the staging directory
// that holds the swapped-out directory (the original or the stand-in), which is about to be removed. Its ledger lists
// every entry that existed before the swap, so any unlisted entry is new.
void MoveBackNewFiles(const Path& swap_staging, const Path& folder);

}  // namespace tensormount
