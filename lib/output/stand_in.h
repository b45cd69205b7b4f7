#pragma once

// Updates a directory atomically by swapping in a temporary copy of it (the stand-in).

#include "output/merge.h"
#include "source/open_files.h"

namespace tensormount {

// Like ApplyMerge, but at every moment the path `folder` shows either all of the old files or all of the new ones. It
// builds the result from hard links in a temporary directory, the "stand-in". It swaps the stand-in with `folder`,
// updates the original directory out of sight, and swaps back. Returns false, having changed nothing, if the filesystem
// or the directory does not allow the swap.
bool ApplyMergeBehindStandIn(const Merge& merge, const Path& staging, const Path& folder, const OpenFiles& sources);

// Rescues files that other processes created while ApplyMergeBehindStandIn ran, by moving them into `folder`. Such
// files can end up in the swapped-out directory inside `swap_staging`, which is about to be deleted. The kLedger file
// in `swap_staging` lists every entry that existed before the swap, so any unlisted entry is new.
void MoveBackNewFiles(const Path& swap_staging, const Path& folder);

}  // namespace tensormount
