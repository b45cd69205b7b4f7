#pragma once

// Finds a user's stores. Throughout, `named` is the value of --store, and may be empty.

#include "store/store.h"

namespace tensormount::store {

// Returns the store that `named` gives, or else $TENSORMOUNT_STORE, or else an empty path.
Path NamedStore(const Path& named);
// The default store, in the user's XDG data directory.
Store DefaultStore();

// Chooses the store for shrinking `path`. Unless the user names a store, it is on the same filesystem as `path`.
Store StoreFor(const Path& path, const Path& named);

// Returns the named store, or else all of the user's stores. Their directories may not exist.
std::vector<Store> AllStores(const Path& named);
// Adds a per-filesystem store, named as StoreFor names them, to the user's list of stores, so that AllStores finds it.
// Does nothing for any other store.
void Register(const Store& store);
void Unregister(const Store& store);

}  // namespace tensormount::store
