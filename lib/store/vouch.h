#pragma once

#include "store/store.h"

// What must hold before a link takes the place of anything.
namespace tensormount::store {

Digest Sha256Of(const File& file, Job& job);

// Syncs all that the link depends on, and reads it through the mount. Throws unless it gives `size` bytes with the
// link's SHA-256.
void Vouch(const Store& store, const Link& link, uint64_t size, const Runtime& runtime, Job& job);

// For another name of a file that has been vouched for.
void RequireServed(const Link& link, uint64_t size);

}  // namespace tensormount::store
