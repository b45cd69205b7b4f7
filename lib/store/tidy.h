#pragma once

#include "store/prune.h"

namespace tensormount::store {

// Frees what deleted files have left: it prunes the store, and makes plain the files that were shrunk only for their
// sake. It also recodes those that a finer form has come for.
PruneReport Tidy(const Store& store, Recoding recoding, Runtime& runtime, Job& job);

// The same where it pays, unless files have only been added since the last time.
void TidyIfNeeded(const Store& store, Runtime& runtime, Job& job);

}  // namespace tensormount::store
