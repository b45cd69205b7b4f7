#pragma once

// Adds to a model a tensor that is stored as rectangular parts (boxes).

#include <memory>
#include <string>

#include "model/assemble.h"

namespace tensormount {

// A tensor described as a set of rectangular parts (boxes). The shape counts elements as PyTorch does, so one element
// may pack several values, such as two 4-bit floats.
struct BoxedTensor {
  // Adds the tensor to `model`. If the boxes (the stored rectangular parts) do not cover the tensor exactly, lists the
  // tensor as skipped instead. For gaps, the Skipped entry has the kind `if_gaps`.
  // With `compares_replicas`, a read fails if several ranks saved different copies of the same box.
  void AddTo(Model& model, std::shared_ptr<const BoxContents> contents, bool compares_replicas = false,
             Skipped::Kind if_gaps = Skipped::Kind::kLost) const;

  std::string name;
  const DType* dtype = nullptr;
  Shape shape;
  Boxes boxes{shape.size()};
};

}  // namespace tensormount
