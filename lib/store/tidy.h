#pragma once

#include "store/store.h"

namespace tensormount::store {

// Frees what deleted files have left: it prunes the store, and makes plain the files that were shrunk only for their
// sake. It does nothing if files have only been added since the last time.
void Tidy(const Store& store, Runtime& runtime, Job& job);

}  // namespace tensormount::store
