#pragma once

// The checksums that HDF5 uses.

#include "base/bytes.h"

namespace tensormount::hdf5 {

// Bob Jenkins' lookup3 hash. HDF5's newer on-disk structures end with it as their checksum.
uint32_t Lookup3(ByteSpan bytes);

// Fletcher-32 over big-endian 16-bit words, as HDF5's fletcher32 filter computes it.
uint32_t Fletcher32(ByteSpan bytes);

}  // namespace tensormount::hdf5
