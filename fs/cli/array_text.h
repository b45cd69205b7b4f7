#pragma once

// Formats an array of numbers as NumPy does with its default settings.

#include <string>
#include <vector>

#include "model/model.h"

namespace tensormount {

// Returns, for each axis, the indexes to print. A small array is printed whole. In a large array, only the first three
// and the last three indexes of each axis are printed.
std::vector<Shape> PrintedIndexes(const Shape& shape);

// Formats an array. `values` holds only the elements that PrintedIndexes selects, in order, with two values for each
// complex number. A type that NumPy lacks is formatted as float32.
std::string ArrayText(const Shape& shape, const DType& dtype, std::span<const long double> values);

}  // namespace tensormount
