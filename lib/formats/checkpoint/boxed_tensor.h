#pragma once

// Adds to a model a tensor that is stored as rectangular parts (boxes).

#include <memory>
#include <string>

#include "model/assemble.h"

namespace tensormount {

// A tensor described as a set of rectangular parts (boxes). The shape counts elements as PyTorch does, so one element
// may pack several values, such as two 4-bit floats.
struct BoxedTensor {
  // Adds the tensor to `model`, or lists it as skipped if its boxes do not cover it exactly. If the boxes leave gaps,
  // the Skipped entry has the kind `if_gaps`. With `compares_replicas`, a read fails if several ranks saved the same
  // box and their copies differ.
  void AddTo(Model& model, std::shared_ptr<const BoxContents> contents, bool compares_replicas = false,
             Skipped::Kind if_gaps = Skipped::Kind::kLost) const;

  std::string name;
  const DType* dtype = nullptr;
  Shape shape;
  Boxes boxes{shape.size()};
};

}  // namespace tensormount
