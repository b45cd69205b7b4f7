#pragma once

// Parses the metadata of Zarr arrays.

#include "model/model.h"
#include "source/decoder.h"

namespace tensormount::orbax {

// How a Zarr array of version 2 or 3 is stored.
struct ZarrMetadata {
  // Zarr version 3 may group chunks into shards. Each shard is stored under one key, and includes an index of its
  // chunks.
  struct ShardIndex {
    bool has_checksum = false;
    bool is_at_start = false;
  };

  // Both functions throw kUnsupported if the array uses an unsupported type or codec.
  static ZarrMetadata OfVersion2(const Source& zarray);
  static ZarrMetadata OfVersion3(const Source& zarr_json);

  // The key of the chunk or shard at this grid position, relative to the array's path.
  std::string KeyAt(const Shape& position) const;

  Shape shape;
  const DType* dtype = nullptr;
  // 4 for int4, 2 for int2, and otherwise 0. Those two types are stored one element to a byte, and `dtype` is I8.
  int narrow_bits = 0;
  bool is_big_endian = false;
  bool is_column_major = false;
  bool fills_with_zeros = false;  // True if the fill value is present and zero.
  std::optional<Codec> compression;

  Shape value_shape;  // The shape of the data under one key: a shard, or a chunk if there are no shards.
  Shape chunk_shape;
  std::optional<ShardIndex> shard_index;
  bool has_key_prefix = false;  // True if the keys of chunks start with "c", as in c/0/1.
  char separator = '.';
};

}  // namespace tensormount::orbax
