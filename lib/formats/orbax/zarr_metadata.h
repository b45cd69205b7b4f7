#pragma once

#include "model/model.h"
#include "source/decoder.h"

namespace tensormount::orbax {

// How a Zarr array of version 2 or 3 is stored.
struct ZarrMetadata {
  // Version 3 may group chunks into shards, each one value of the store with an index of its chunks.
  struct ShardIndex {
    bool has_checksum = false;
    bool is_at_start = false;
  };

  // These throw kUnsupported for a type or codec that is not read.
  static ZarrMetadata OfVersion2(const Source& zarray);
  static ZarrMetadata OfVersion3(const Source& zarr_json);

  // Of the value at this position in the grid, relative to the array.
  std::string KeyAt(const Shape& position) const;

  Shape shape;
  const DType* dtype = nullptr;
  int narrow_bits = 0;  // For int4 and int2, of which each byte holds one. `dtype` is then I8.
  bool is_big_endian = false;
  bool is_column_major = false;
  bool fills_with_zeros = false;  // Its fill value is zero, and not absent or another number.
  std::optional<Codec> compression;

  Shape value_shape;  // Of a shard if there are shards, and otherwise of a chunk.
  Shape chunk_shape;
  std::optional<ShardIndex> shard_index;
  bool has_key_prefix = false;  // Keys start with "c".
  char separator = '.';
};

}  // namespace tensormount::orbax
