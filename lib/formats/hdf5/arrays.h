#pragma once

#include "formats/hdf5/file.h"

// The two kinds of array that index chunks. Blocks and pages that were never written are passed over.
namespace tensormount::hdf5 {

using ElementVisitor = std::function<void(uint64_t number, Fields element)>;

void ForEachInFixedArray(File& file, uint64_t header, const ElementVisitor& visit);
void ForEachInExtensibleArray(File& file, uint64_t header, const ElementVisitor& visit);

}  // namespace tensormount::hdf5
