#pragma once

// Checks on which ordinary files a pack may use as bases.

#include "ops/originals.h"
#include "source/stream.h"

// Users delete the originals once they have a pack of them. These rules keep that from deleting the pack's plain base.
namespace tensormount {

// Whether deleting `original` could take `base` away: they are one file, or tensormount serves one of them from
// somewhere else and the two have equal bytes.
bool MayBeSameFile(const Source& base, const Source& original, Job& job);

// Throws if `pack` needs one of `originals` as a plain base.
void RequireIndependentOf(const Originals& originals, const pack::Pack& pack, Job& job);

// Throws if `base` is a file in a mounted model. Such a base would last only as long as that model, which may be the
// one being packed or replaced.
void RequireLastingBase(const Source& base);

}  // namespace tensormount
