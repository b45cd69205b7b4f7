#pragma once

// Computes two SHA-256 hashes at once.

#include "base/hash.h"

namespace tensormount {

// The SHA-256 of each input. A single hash leaves the SHA extensions stalled on their previous result, and interleaving
// a second hash fills that time. libipsec-mb does the same, but accepts no message over 64 KiB.
std::array<Digest, 2> Sha256OfBoth(ByteSpan first, ByteSpan second);

// Whether Sha256OfBoth is faster on this processor than two separate hashes.
bool CanHashTwoAtOnce();

}  // namespace tensormount
