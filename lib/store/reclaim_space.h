#pragma once

// Reclaims a store's space after files have been deleted or added.

#include "store/prune.h"

namespace tensormount::store {

// Frees space in three ways. It deletes the packs that are no longer needed. It decompresses any file that was worth
// shrinking only because it shared data with a file that has since been deleted. And it recompresses a file if a
// higher-precision copy of the same weights has been added to the store.
PruneReport ReclaimSpace(const Store& store, Recoding recoding, Runtime& runtime, Job& job);

// Like ReclaimSpace with Recoding::kWhereWorthwhile, but skips the work if there can be nothing to do. That is the case
// if nothing has been deleted since the last prune, and no file is marked for recompression.
void ReclaimSpaceIfNeeded(const Store& store, Runtime& runtime, Job& job);

}  // namespace tensormount::store
