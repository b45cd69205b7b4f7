#pragma once

// The arithmetic of merging a low-rank update into a weight.

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount::derive {

// Describes the sum base + scale * (left @ right), where `base` is the original weight. `base` and `left` must have the
// same number of rows as the result.
struct LowRankSum {
  Tensor base;
  Tensor left;
  Tensor right;
  float scale = 1;
  std::optional<Tensor> lengths;  // DoRA's magnitudes. If set, each row of the sum is rescaled to this norm.
  bool are_lengths_of_columns = false;
  bool rounds_product = false;  // Whether the product is rounded to the type of `base` before it is added.
};

// Returns the tensor that `sum` describes, computed in float32 and rounded to the type of `sum.base`. The shapes of the
// operands must agree.
Tensor Merged(const LowRankSum& sum, Runtime& runtime);

}  // namespace tensormount::derive
