#pragma once

// Formats an array of numbers as NumPy does with its default settings.

#include <string>
#include <vector>

#include "model/model.h"

namespace tensormount {

// For each axis, the indexes that are printed: all, or in a large array three from each end.
std::vector<Shape> PrintedIndexes(const Shape& shape);

// `values` has the elements at PrintedIndexes, in order, with two values for each complex number. A type that NumPy
// lacks is formatted as float32.
std::string ArrayText(const Shape& shape, const DType& dtype, std::span<const long double> values);

}  // namespace tensormount
