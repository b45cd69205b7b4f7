#pragma once

// Recompresses stored low-precision models once a higher-precision copy of the same weights is in the store.

#include "store/store.h"

namespace tensormount::store {

// Recompresses each file that Store::MarkForRecoding has marked, if that saves enough space. The new pack stores the
// file as differences from a higher-precision copy of its weights. Returns the number of bytes freed. The caller must
// hold the store's lock.
int64_t RecodeLowPrecisionFiles(const Store& store, Runtime& runtime, Job& job);

}  // namespace tensormount::store
