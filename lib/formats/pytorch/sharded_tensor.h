#pragma once

// Reads pickled PyTorch ShardedTensors.

#include "formats/pytorch/tensors.h"
#include "model/box.h"

namespace tensormount::pytorch {

// One rank's shards of a ShardedTensor, the type that FSDP1 saves. A rank may have any number of shards.
struct ShardedTensor {
  struct Shard {
    pickle::Value local;
    Box box;  // The shard's position in the whole tensor.
  };

  // Returns nullopt if `value` is not a ShardedTensor.
  static std::optional<ShardedTensor> Of(const pickle::Value& value);

  Shape whole;
  std::vector<Shard> shards;
  std::string why_unsupported;  // Why the shards' positions are unknown, or an empty string.
};

}  // namespace tensormount::pytorch
