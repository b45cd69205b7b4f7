#pragma once

#include "store/store.h"

namespace tensormount::store {

// Recodes the files that a finer form of the same weights has come for, where that pays. Returns the bytes that this
// has freed. It needs the store's lock.
int64_t RecodeCoarserForms(const Store& store, Runtime& runtime, Job& job);

}  // namespace tensormount::store
