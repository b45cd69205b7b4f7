#pragma once

// Finds where each chunk of an HDF5 dataset is stored.

#include "formats/hdf5/file.h"
#include "formats/hdf5/layout.h"
#include "formats/hdf5/types.h"

namespace tensormount::hdf5 {

struct StoredChunk {
  Extent extent;                 // Where the chunk is in the file. Empty if it was never written.
  uint32_t skipped_filters = 0;  // A bit for each filter that was not applied to this chunk.
};

// Returns every chunk of the dataset, in C order of the chunks' positions. The caller must have checked that the number
// of chunks is within the limit, and that the chunks have as many dimensions as the dataset.
std::vector<StoredChunk> ReadChunkIndex(File& file, const Layout& layout, const Dataspace& space, bool has_filters);

}  // namespace tensormount::hdf5
