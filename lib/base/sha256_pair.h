#pragma once

// Computes two SHA-256 hashes at once.

#include "base/hash.h"

namespace tensormount {

// Returns the SHA-256 of each input. Each of the CPU's SHA instructions must wait for the result of the previous one,
// so interleaving two hashes uses time that a single hash would waste. libipsec-mb can interleave hashes too, but only
// for messages of up to 64 KiB.
std::array<Digest, 2> Sha256OfBoth(ByteSpan first, ByteSpan second);

// Whether Sha256OfBoth is faster on this processor than two separate hashes.
bool CanHashTwoAtOnce();

}  // namespace tensormount
