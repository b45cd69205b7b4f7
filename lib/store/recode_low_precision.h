#pragma once

// Recodes stored low-precision models once a higher-precision copy of the same weights is in the store.

#include "store/store.h"

namespace tensormount::store {

// Recodes each file that is marked for recoding against a higher-precision form of its weights, if that saves enough
// space. Returns the number of bytes freed. The caller must hold the store's lock.
int64_t RecodeLowPrecisionFiles(const Store& store, Runtime& runtime, Job& job);

}  // namespace tensormount::store
