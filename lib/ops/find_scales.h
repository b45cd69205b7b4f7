#pragma once

#include <map>

#include "pack/write/units.h"

namespace tensormount {

// Finds the scales of a model's FP8 tensors by their names and shapes. A pack copies the ones that it uses, so a wrong
// guess costs only size.
class ScaleFinder {
 public:
  explicit ScaleFinder(const Model& model);

  // Null if it is not FP8, or has none.
  std::shared_ptr<const pack::TileScales> Find(const Tensor& weight) const;

 private:
  std::map<std::string_view, const Tensor*> scales_;
};

}  // namespace tensormount
