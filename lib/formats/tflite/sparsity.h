#pragma once

// Reads the indices of TFLite's sparse tensors.

#include "formats/flat/tables.h"
#include "model/sparse.h"

namespace tensormount::tflite {

// Reads the SparsityParameters table of the tensor `name`, whose dense shape is `shape`. Throws if it does not fit that
// shape. The indices themselves are checked when they are first read.
SparseIndex ReadSparsity(flat::Tables& tables, const flat::Table& sparsity, const std::string& name,
                         const Shape& shape);

}  // namespace tensormount::tflite
