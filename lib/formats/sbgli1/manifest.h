#pragma once

// Reads and writes the manifest of an SBGLI1 model, which has tables of tensors, chunks and shards. The tensor data is
// in separate shard files, whose names the manifest does not record.

#include <string>
#include <vector>

#include "model/model.h"

namespace tensormount::sbgli1 {

inline constexpr std::string_view kMagic("SBGLI1\0\0", 8);
inline constexpr size_t kHighestRank = 8;

// The manifest's header has two SHA-256 hashes. They appear in the model's metadata under these keys.
inline constexpr std::string_view kSourceHashKey = "source_checkpoint_sha256";
inline constexpr std::string_view kConfigHashKey = "runtime_config_sha256";

struct TensorRecord {
  std::string name;
  Shape shape;
  uint32_t first_chunk = 0;
  uint32_t chunk_count = 0;
};

struct ChunkRecord {
  uint32_t tensor = 0;
  uint64_t first_element = 0;
  uint32_t shard = 0;
  Extent extent;  // Where the chunk is in its shard.
  Digest sha256{};
};

struct ShardRecord {
  uint64_t size = 0;
  Digest sha256{};
};

struct Manifest {
  Digest source_hash{};
  Digest config_hash{};
  std::vector<TensorRecord> tensors;
  std::vector<ChunkRecord> chunks;
  std::vector<ShardRecord> shards;
};

// Throws unless every tensor's chunks exist, lie within their shards and cover the tensor exactly.
Manifest ParseManifest(const SourcePtr& file);
std::string SerialiseManifest(const Manifest& manifest);

}  // namespace tensormount::sbgli1
