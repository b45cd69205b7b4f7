#pragma once

// The background work for a mounted shrunk folder: shrinking new files and pruning unused packs.

#include "store/find_files.h"

namespace tensormount::store {

// Finds the plain files of a shrunk folder that are large enough to shrink, leaving out those that the user has
// excluded or restored.
Found FindWaitingFiles(const ShrunkFolder& folder, const Runtime& runtime);

// Keeps a mounted folder small until the runtime is stopped: it shrinks the files that have been unchanged for long
// enough, and removes the packs that are no longer needed. Failures are logged, and the work is retried later.
void RunBackgroundShrinking(const ShrunkFolder& folder, Runtime& runtime);

}  // namespace tensormount::store
