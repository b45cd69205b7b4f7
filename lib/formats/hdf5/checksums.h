#pragma once

#include "base/bytes.h"

namespace tensormount::hdf5 {

// Bob Jenkins' lookup3 hash, which ends each of the newer structures.
uint32_t Lookup3(ByteSpan bytes);

// Over big-endian words, as the filter of that name computes it.
uint32_t Fletcher32(ByteSpan bytes);

}  // namespace tensormount::hdf5
