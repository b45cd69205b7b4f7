#pragma once

// Finds a user's stores. Throughout, `named` is the value of --store, and may be empty.

#include "store/store.h"

namespace tensormount::store {

// Returns the path of the store that the user chose, with `named` or else with $TENSORMOUNT_STORE. Returns an empty
// path if neither is set.
Path NamedStore(const Path& named);
// The default store, in the user's XDG data directory.
Store DefaultStore();

// Chooses the store for shrinking `path`. Unless the user names a store, the chosen store is on the same filesystem as
// `path`.
Store StoreFor(const Path& path, const Path& named);

// Returns the store that the user named or, if none was named, all of the user's stores. A returned store's directory
// might not exist.
std::vector<Store> AllStores(const Path& named);
// Adds `store` to the user's list of stores, so that AllStores finds it. Does nothing unless the store is named
// .tensormount-UID. StoreFor uses that name when a folder is on a different filesystem from the default store.
void Register(const Store& store);
void Unregister(const Store& store);

}  // namespace tensormount::store
