#pragma once

#include "formats/pytorch/tensors.h"

namespace tensormount::pytorch {

// One rank's share of a tensor that is spread over a mesh of ranks.
struct DTensor {
  // None if `value` is something else.
  static std::optional<DTensor> Of(const pickle::Value& value);

  bool IsWhole() const;

  Shape whole;
  pickle::Value local;
  // For each axis of the mesh, the tensor's dimension that it cuts, or none where it only repeats the tensor.
  std::vector<std::optional<size_t>> cuts;
  std::optional<std::vector<uint64_t>> coordinate;  // This rank's in the mesh, if that is recorded.
  std::string objection;                            // Why it cannot be placed, if it cannot.
};

}  // namespace tensormount::pytorch
