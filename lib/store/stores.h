#pragma once

#include "store/store.h"

// Where a user's stores are. `named` is what --store says, and may be empty.
namespace tensormount::store {

// That, or else $TENSORMOUNT_STORE. It may be empty too.
Path NamedStore(const Path& named);
// Among the user's data.
Store UsualStore();

// The one for a folder that is to be shrunk. Unless one is named, it is on the folder's own filesystem.
Store StoreFor(const Path& path, const Path& named);

// The one that is named, or else all that the user has. They may be absent.
std::vector<Store> AllStores(const Path& named);
// For one that StoreFor has chosen, so that AllStores has it while it is in use.
void Register(const Store& store);
void Unregister(const Store& store);

}  // namespace tensormount::store
