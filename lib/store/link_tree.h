#pragma once

// The read-only tree that is mounted at STORE/mnt. Earlier releases replaced compressed files with symlinks into it.

#include "store/store.h"
#include "tree/node.h"

namespace tensormount::store {

// Returns a directory that serves each stored file as SHA256/NAME, and looks files up in the store on demand. Listing
// this directory shows nothing, so that `du`, `cp` and `rsync` of a mounted store do not read every file at its full
// size.
DirectoryPtr MakeLinkTree(const Store& store, Runtime& runtime);

}  // namespace tensormount::store
