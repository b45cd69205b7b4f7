#pragma once

// Reclaims a store's space after files have been deleted or added.

#include "store/prune.h"

namespace tensormount::store {

// Prunes the store, and makes plain any file that was only worth shrinking because a now deleted file shared its data.
// It also recodes the files for which a higher-precision form has been added.
PruneReport ReclaimSpace(const Store& store, Recoding recoding, Runtime& runtime, Job& job);

// Like ReclaimSpace with Recoding::kWhereWorthwhile, but does nothing if files have only been added since the last
// prune and none is marked for recoding.
void ReclaimSpaceIfNeeded(const Store& store, Runtime& runtime, Job& job);

}  // namespace tensormount::store
