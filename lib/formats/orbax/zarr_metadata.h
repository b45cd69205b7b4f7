#pragma once

// Parses the metadata of Zarr arrays.

#include "model/model.h"
#include "source/decoder.h"

namespace tensormount::orbax {

// How a Zarr array of version 2 or 3 is stored.
struct ZarrMetadata {
  // Version 3 may group chunks into shards. Each shard is one value in the store, with an index of its chunks.
  struct ShardIndex {
    bool has_checksum = false;
    bool is_at_start = false;
  };

  // These throw kUnsupported for a type or codec that is not read.
  static ZarrMetadata OfVersion2(const Source& zarray);
  static ZarrMetadata OfVersion3(const Source& zarr_json);

  // The key of the chunk or shard at this grid position, relative to the array's path.
  std::string KeyAt(const Shape& position) const;

  Shape shape;
  const DType* dtype = nullptr;
  int narrow_bits = 0;  // 4 or 2 for int4 and int2, which are stored one to a byte. `dtype` is then I8.
  bool is_big_endian = false;
  bool is_column_major = false;
  bool fills_with_zeros = false;  // True if the fill value is present and zero.
  std::optional<Codec> compression;

  Shape value_shape;  // The shape of one stored value: a shard, or a chunk if there are no shards.
  Shape chunk_shape;
  std::optional<ShardIndex> shard_index;
  bool has_key_prefix = false;  // Keys start with "c".
  char separator = '.';
};

}  // namespace tensormount::orbax
