#pragma once

#include "base/hash.h"

namespace tensormount {

// The SHA-256 of each. One hash leaves the SHA extensions waiting for their own last result, and a second fills that
// time. libipsec-mb does the same, but takes no message over 64 KiB.
std::array<Digest, 2> Sha256OfBoth(ByteSpan first, ByteSpan second);

// If not, that is no faster than one after the other.
bool CanHashTwoAtOnce();

}  // namespace tensormount
