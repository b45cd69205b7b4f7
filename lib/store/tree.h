#pragma once

#include "store/store.h"
#include "tree/node.h"

namespace tensormount::store {

// SHA256/NAME for each file, found on the disk when it is asked for. The root lists nothing, so that `du`, `cp` and
// `rsync` of a mounted store do not walk into every file at full size.
DirectoryPtr MakeTree(const Store& store, Runtime& runtime);

}  // namespace tensormount::store
