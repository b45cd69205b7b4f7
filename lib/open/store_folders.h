#pragma once

#include <vector>

#include "base/file.h"

// Where the user's stores are, for those who only read from them.
namespace tensormount::store {

// The one among the user's data.
Path UsualStoreFolder();
// A folder of symlinks to the others.
Path RegisterOfStores();
// Where those lead, in order.
std::vector<Path> RegisteredStoreFolders();

}  // namespace tensormount::store
