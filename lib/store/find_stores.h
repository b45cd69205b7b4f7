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
// Adds `store` to the user's list of stores, so that AllStores finds it. This applies only to a store named
// .tensormount-UID, which is what StoreFor chooses for a filesystem other than the default store's. For any other store
// it does nothing.
void Register(const Store& store);
void Unregister(const Store& store);

}  // namespace tensormount::store
