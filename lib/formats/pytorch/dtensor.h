#pragma once

// Reads pickled PyTorch DTensors.

#include "formats/pytorch/tensors.h"

namespace tensormount::pytorch {

// One rank's shard of a tensor that is distributed over a device mesh.
struct DTensor {
  // Returns nullopt if `value` is not a DTensor.
  static std::optional<DTensor> Of(const pickle::Value& value);

  bool IsWhole() const;

  Shape whole;
  pickle::Value local;
  // For each mesh axis, the tensor dimension that it shards, or nullopt if it replicates the tensor.
  std::vector<std::optional<size_t>> cuts;
  std::optional<std::vector<uint64_t>> coordinate;  // This rank's position in the mesh, if recorded.
  std::string why_unsupported;                      // Why the shard's position is unknown, or an empty string.
};

}  // namespace tensormount::pytorch
