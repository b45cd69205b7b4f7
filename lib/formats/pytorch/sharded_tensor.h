#pragma once

#include "formats/pytorch/tensors.h"
#include "model/box.h"

namespace tensormount::pytorch {

// One rank's pieces of a ShardedTensor, which is what FSDP1 saves. A rank may have any number of them.
struct ShardedTensor {
  struct Shard {
    pickle::Value local;
    Box box;  // Where it lies in the whole.
  };

  // None if `value` is something else.
  static std::optional<ShardedTensor> Of(const pickle::Value& value);

  Shape whole;
  std::vector<Shard> shards;
  std::string objection;  // Why it cannot be placed, if it cannot.
};

}  // namespace tensormount::pytorch
