#pragma once

#include "store/walk.h"

namespace tensormount::store {

// The files of a shrunk folder that are large enough to shrink, and are neither excluded nor restored.
Found FindWaitingFiles(const ShrunkFolder& folder, const Runtime& runtime);

// Keeps a mounted folder small until the runtime is stopped: it shrinks the files that have been unchanged for long
// enough, and removes the packs that are no longer needed. What fails is logged, and tried again later.
void KeepSmall(const ShrunkFolder& folder, Runtime& runtime);

}  // namespace tensormount::store
