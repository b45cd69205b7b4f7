#pragma once

// The background work for a mounted shrunk folder: shrinking new files and pruning unused packs.

#include "store/find_files.h"

namespace tensormount::store {

// Finds the files in a shrunk folder that are not shrunk yet, but are large enough to be. Leaves out the files that the
// user has excluded, or has decompressed with `restore`.
Found FindWaitingFiles(const ShrunkFolder& folder, const Runtime& runtime);

// Whether background work may run for `path`, a store or a folder in one. It may not on a network filesystem, where
// another machine may be writing the files.
bool AllowsBackgroundShrinking(const Path& path);

// Runs a mounted folder's background work until `runtime` is stopped. It shrinks the files that have been unchanged for
// long enough, and removes the packs that are no longer needed. Failures are logged, and the work is retried later.
void RunBackgroundShrinking(const ShrunkFolder& folder, Runtime& runtime);

}  // namespace tensormount::store
