#pragma once

// The element types that a chunk can be predicted in, or from.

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
  uint8_t bits;  // Ranks types by precision. A more precise form of a model is used as the base of less precise ones.
  Widen* widen;  // Converts blocks to floats. Null for Zero and Byte, which hold no numbers.
  const Predictor* predictor;  // Null for Zero.
};

// `type` must be a valid enumerator.
const ElementTraits& TraitsOf(ElementType type);
// Returns nullopt if `dtype` is not a numeric type that prediction supports.
std::optional<ElementType> ElementTypeOf(const DType& dtype);

// Converts `out.size()` elements to floats, starting at element index `first`. `blocks` must point at a block boundary.
void WidenElements(ElementType type, const uint8_t* blocks, uint64_t first, std::span<float> out);

}  // namespace tensormount::pack
