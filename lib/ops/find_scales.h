#pragma once

// Pairs FP8 tensors with their scales, which help to compress them.

#include <map>

#include "pack/write/units.h"

namespace tensormount {

// Guesses which tensor holds each FP8 tensor's scales, from names and shapes. The scales only guide compression, and
// the pack stores its own copy of them. A wrong guess therefore makes the pack larger, but loses no data.
class ScaleFinder {
 public:
  explicit ScaleFinder(const Model& model);

  // Returns null if `weight` is not FP8, or has no scales.
  std::shared_ptr<const pack::TileScales> Find(const Tensor& weight) const;

 private:
  std::map<std::string_view, const Tensor*> scales_;
};

}  // namespace tensormount
