#pragma once

// The element types that Coding::Predicted supports. That coding recomputes a chunk from another copy of the same
// weights, for example Q8_0 from BF16, and stores only the corrections.

#include "model/dtype.h"
#include "pack_generated.h"

namespace tensormount::pack {

using fb::pack::ElementType;

struct Predictor;

struct ElementTraits {
  uint64_t BytesFor(uint64_t elements) const { return elements / block_elements * block_bytes; }
  uint64_t ElementsIn(uint64_t bytes) const { return bytes / block_bytes * block_elements; }

  uint32_t block_bytes;
  uint32_t block_elements;
  // The type's rough precision in bits. If two tensors hold the same weights, the writer predicts the tensor with fewer
  // `bits` from the tensor with more.
  uint8_t bits;
  Widen* widen;  // Converts blocks to floats. Null for ElementType::Zero and ElementType::Byte, which hold no numbers.
  const Predictor* predictor;  // Null for ElementType::Zero.
};

// `type` must be a valid enumerator.
const ElementTraits& TraitsOf(ElementType type);
// Returns nullopt unless `dtype` is one of the numeric types that Coding::Predicted supports.
std::optional<ElementType> ElementTypeOf(const DType& dtype);

// Converts `out.size()` elements to floats, starting at element index `first`. `blocks` must point at a block boundary.
void WidenElements(ElementType type, const uint8_t* blocks, uint64_t first, std::span<float> out);

}  // namespace tensormount::pack
