#pragma once

#include "ops/originals.h"

// Users delete the originals once they have a pack of them. These rules keep that from deleting the pack's plain base.
namespace tensormount {

// Whether deleting `original` could take `base` away: they are one file, or tensormount serves `base` from a pack and
// the two have equal bytes.
bool MayBeSameFile(const Source& base, const Source& original, Job& job);

// Throws if `pack` needs one of `originals` as a plain base.
void RequireIndependentOf(const Originals& originals, const pack::Pack& pack, Job& job);

// Throws if `destination` exists, and a plain base of `pack` is in a mount that might be served from it.
void RequireNoBaseFrom(const Path& destination, const pack::Pack& pack);

}  // namespace tensormount
