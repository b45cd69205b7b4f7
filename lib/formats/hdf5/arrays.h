#pragma once

// Walks HDF5's fixed arrays and extensible arrays, two structures that list where a dataset's chunks are. Blocks and
// pages that were never written are skipped.

#include "formats/hdf5/file.h"

namespace tensormount::hdf5 {

using ElementVisitor = std::function<void(uint64_t number, Fields element)>;

void ForEachInFixedArray(File& file, uint64_t header, const ElementVisitor& visit);
void ForEachInExtensibleArray(File& file, uint64_t header, const ElementVisitor& visit);

}  // namespace tensormount::hdf5
