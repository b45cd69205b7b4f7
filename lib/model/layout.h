#pragma once

// Converts strided and big-endian data to the layout that is served: little-endian, in C order.

#include <vector>

#include "model/model.h"
#include "source/runtime.h"

namespace tensormount {

// One stride for each dimension, counted in elements.
using Strides = std::vector<uint64_t>;

Strides RowMajorStrides(const Shape& shape);
Strides ColumnMajorStrides(const Shape& shape);

// Returns how many elements of storage a strided tensor spans, from its first element to its last.
CheckedSize ElementsSpanned(const Shape& shape, const Strides& strides);

// Returns an equivalent shape and strides with as few axes as possible. Axes of size 1 are dropped, and contiguous axes
// are merged.
std::pair<Shape, Strides> Simplified(const Shape& shape, const Strides& strides);

// Returns the elements, in C order, of the strided tensor that starts at the first byte of `storage`. Reading the whole
// result takes linear time and bounded memory, whatever the strides. Throws if the tensor extends past the end of
// `storage`.
SourcePtr Gather(SourcePtr storage, uint32_t element_bytes, const Shape& shape, const Strides& strides,
                 Runtime& runtime, CachePolicy policy = CachePolicy::kIfRoom);

SourcePtr FromBigEndian(SourcePtr data, const DType& dtype);

}  // namespace tensormount
