#pragma once

#include "store/store.h"

namespace tensormount::store {

// Recodes the files that a finer form of the same weights has come for, where that pays. It needs the store's lock.
void RecodeCoarserForms(const Store& store, Runtime& runtime, Job& job);

}  // namespace tensormount::store
