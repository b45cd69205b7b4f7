#pragma once

#include <vector>

#include "model/model.h"
#include "source/runtime.h"

// From the ways formats lay elements out to the one we serve: little-endian, in C order.
namespace tensormount {

// In elements, one for each dimension.
using Strides = std::vector<uint64_t>;

Strides RowMajorStrides(const Shape& shape);
Strides ColumnMajorStrides(const Shape& shape);

// How many elements of storage a view reaches over.
CheckedSize ElementsSpanned(const Shape& shape, const Strides& strides);

// The same view with the fewest axes: none of size 1, and no neighbours that continue each other.
std::pair<Shape, Strides> Simplified(const Shape& shape, const Strides& strides);

// The view that starts at the first byte of `storage`, in C order. Reading all of it takes linear time and bounded
// memory, whatever the strides. Throws if it reaches past the storage.
SourcePtr Gather(SourcePtr storage, uint32_t element_bytes, const Shape& shape, const Strides& strides,
                 Runtime& runtime, CachePolicy policy = CachePolicy::kIfRoom);

SourcePtr FromBigEndian(SourcePtr data, const DType& dtype);

}  // namespace tensormount
