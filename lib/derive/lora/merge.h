#pragma once

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount::derive {

// base + scale * left * right, of which the first two have a row for each of the result's.
struct LowRankSum {
  Tensor base;
  Tensor left;
  Tensor right;
  float scale = 1;
  std::optional<Tensor> lengths;  // If given, each row is then stretched to its length here.
  bool are_lengths_of_columns = false;
  bool rounds_product = false;  // To the base's type, before it is added.
};

// Computed in float32 and rounded to the base's type. The shapes must agree.
Tensor Merged(const LowRankSum& sum, Runtime& runtime);

}  // namespace tensormount::derive
