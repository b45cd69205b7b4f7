#pragma once

#include "formats/hdf5/fields.h"
#include "model/model.h"

namespace tensormount::hdf5 {

// The message that says where a dataset's elements are.
struct Layout {
  enum class Kind : uint8_t { kCompact, kContiguous, kChunked, kVirtual, kUnknown };
  enum class Index : uint8_t { kOldTree, kSingleChunk, kImplicit, kFixedArray, kExtensibleArray, kTree };

  static Layout Read(Fields in);

  Kind kind = Kind::kUnknown;
  std::optional<uint64_t> address;  // Of the elements, the index or the only chunk. None if nothing was written.
  std::optional<uint64_t> size;     // Of the elements or the only chunk, if it is recorded.

  // The rest are for chunks.
  Index index = Index::kOldTree;
  Shape chunk_shape;
  uint64_t element_size = 0;
  bool filters_edge_chunks = true;  // Those that reach past the dataset's shape.
  uint32_t skipped_filters = 0;     // Of the only chunk.
};

}  // namespace tensormount::hdf5
