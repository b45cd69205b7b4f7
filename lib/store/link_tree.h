#pragma once

// The read-only tree that is mounted at STORE/mnt, which legacy symlinks point into.

#include "store/store.h"
#include "tree/node.h"

namespace tensormount::store {

// Serves each stored file as SHA256/NAME, looking it up in the store on demand. The root directory lists as empty, so
// that `du`, `cp` and `rsync` of a mounted store do not read every file at its full size.
DirectoryPtr MakeLinkTree(const Store& store, Runtime& runtime);

}  // namespace tensormount::store
