#pragma once

// Reclaims a store's space after files have been deleted or added.

#include "store/prune.h"

namespace tensormount::store {

// Frees space in three ways:
// - Deletes the packs that are no longer needed.
// - Decompresses each file that now takes more space shrunk than uncompressed. This can happen when the file shared
//   data with another file, and that other file has been deleted.
// - Recompresses a file if a higher-precision copy of the same weights has been added to the store.
PruneReport ReclaimSpace(const Store& store, Recoding recoding, Runtime& runtime, Job& job);

// Like ReclaimSpace with Recoding::kWhereWorthwhile, but skips the work if there can be nothing to do. That is the case
// if nothing has been deleted since the last prune, and no file is marked for recompression.
void ReclaimSpaceIfNeeded(const Store& store, Runtime& runtime, Job& job);

}  // namespace tensormount::store
