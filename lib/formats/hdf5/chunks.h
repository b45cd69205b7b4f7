#pragma once

// Serves a chunked HDF5 dataset as one array.

#include "formats/hdf5/chunk_index.h"
#include "formats/hdf5/filters.h"
#include "source/runtime.h"

namespace tensormount::hdf5 {

struct ChunkedDataset {
  std::string name;
  SourcePtr file;
  Shape shape;
  Shape chunk_shape;
  std::string fill_value;  // The element that fills chunks that were never written.
  Pipeline pipeline;
  bool filters_edge_chunks = true;
  std::vector<StoredChunk> chunks;
};

// Returns a source that holds `count` copies of `element`.
SourcePtr Filled(const std::string& element, uint64_t count, const std::string& file_name, Runtime& runtime);

// Returns the dataset's elements in C order, in the file's byte order. Chunks are read only when the result is read.
SourcePtr JoinChunks(ChunkedDataset dataset, Runtime& runtime);

}  // namespace tensormount::hdf5
