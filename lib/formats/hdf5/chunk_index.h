#pragma once

#include "formats/hdf5/file.h"
#include "formats/hdf5/layout.h"
#include "formats/hdf5/types.h"

namespace tensormount::hdf5 {

struct StoredChunk {
  Extent extent;                 // In the file. Empty if it was never written.
  uint32_t skipped_filters = 0;  // A bit for each filter that was not applied to it.
};

// Every chunk of the dataset's ChunkGrid, in that order. The caller has checked that there are not too many, and that
// the chunks have the dataset's rank.
std::vector<StoredChunk> ReadChunkIndex(File& file, const Layout& layout, const Dataspace& space, bool has_filters);

}  // namespace tensormount::hdf5
