#pragma once

// Prints an array of numbers as NumPy does.

#include <string>
#include <vector>

#include "model/model.h"

// Arrays as NumPy prints them with its default settings.
namespace tensormount {

// For each axis, the indexes that are printed: all, or in a large array three from each end.
std::vector<Shape> PrintedIndexes(const Shape& shape);

// `values` are those at the printed indexes, in order. A complex number is two. A type that NumPy lacks counts as
// float32.
std::string ArrayText(const Shape& shape, const DType& dtype, std::span<const long double> values);

}  // namespace tensormount
