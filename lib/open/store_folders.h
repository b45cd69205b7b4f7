#pragma once

// Where the user's stores are, for code that only reads from them.

#include <vector>

#include "base/file.h"

namespace tensormount::store {

// The default store, under $XDG_DATA_HOME.
Path DefaultStoreFolder();
// A directory of symlinks to the user's other stores.
Path StoreRegistryFolder();
// Returns the stores that the symlinks in StoreRegistryFolder() point to, sorted.
std::vector<Path> RegisteredStoreFolders();

}  // namespace tensormount::store
