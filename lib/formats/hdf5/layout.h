#pragma once

// Parses HDF5's data layout message.

#include "formats/hdf5/fields.h"
#include "model/model.h"

namespace tensormount::hdf5 {

// The message that says where a dataset's elements are.
struct Layout {
  enum class Kind : uint8_t { kCompact, kContiguous, kChunked, kVirtual, kUnknown };
  enum class Index : uint8_t { kOldTree, kSingleChunk, kImplicit, kFixedArray, kExtensibleArray, kTree };

  static Layout Read(Fields in);

  Kind kind = Kind::kUnknown;
  // The address of the dataset's elements. For a chunked dataset, the address of its chunk index, or of the chunk
  // itself with kSingleChunk. Unset if no data was written.
  std::optional<uint64_t> address;
  std::optional<uint64_t> size;  // The stored size of the data at `address`, if the message records it.

  // The remaining fields apply only to chunked datasets.
  Index index = Index::kOldTree;
  Shape chunk_shape;
  uint64_t element_size = 0;
  bool filters_edge_chunks = true;  // Whether filters apply to chunks that extend past the dataset's shape.
  uint32_t skipped_filters = 0;     // With kSingleChunk, a bit for each filter that was not applied to the chunk.
};

}  // namespace tensormount::hdf5
