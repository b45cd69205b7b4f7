#pragma once

// Adds to a model a tensor that is stored as rectangular parts (boxes).

#include <memory>
#include <string>

#include "model/assemble.h"

namespace tensormount {

// A tensor described as a set of boxes. The shape is in torch's units, where one element may pack several values.
struct BoxedTensor {
  // Adds the tensor to `model`, or lists it as skipped if its boxes do not fill it.
  // With `compares_replicas`, a read fails where ranks that hold the same box differ. `if_gaps` is the kind of skip to
  // record if the boxes leave gaps.
  void AddTo(Model& model, std::shared_ptr<const BoxContents> contents, bool compares_replicas = false,
             Skipped::Kind if_gaps = Skipped::Kind::kLost) const;

  std::string name;
  const DType* dtype = nullptr;
  Shape shape;
  Boxes boxes{shape.size()};
};

}  // namespace tensormount
