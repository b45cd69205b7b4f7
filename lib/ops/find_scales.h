#pragma once

// Pairs FP8 tensors with their scales, which help to compress them.

#include <map>

#include "pack/write/units.h"

namespace tensormount {

// Finds the scales of a model's FP8 tensors by their names and shapes. A pack stores its own copy of the scales that it
// uses, so a wrong guess only makes the pack larger.
class ScaleFinder {
 public:
  explicit ScaleFinder(const Model& model);

  // Returns null if `weight` is not FP8, or has no scales.
  std::shared_ptr<const pack::TileScales> Find(const Tensor& weight) const;

 private:
  std::map<std::string_view, const Tensor*> scales_;
};

}  // namespace tensormount
