#pragma once

#include "model/dtype.h"
#include "pack_generated.h"

// The element types that a chunk can be predicted in, or from.
namespace tensormount::pack {

using fb::pack::ElementType;

struct Predictor;

struct ElementTraits {
  uint64_t BytesFor(uint64_t elements) const { return elements / block_elements * block_bytes; }
  uint64_t ElementsIn(uint64_t bytes) const { return bytes / block_bytes * block_elements; }

  uint32_t block_bytes;
  uint32_t block_elements;
  uint8_t bits;  // Ranks how much of a weight it keeps. A finer form of a model is the base of the coarser ones.
  Widen* widen;  // Null for Zero and Byte, which hold no numbers.
  const Predictor* predictor;  // Null for Zero.
};

// `type` must be a valid one.
const ElementTraits& TraitsOf(ElementType type);
// None for a type that holds no numbers which we can predict.
std::optional<ElementType> ElementTypeOf(const DType& dtype);

// Widens `out.size()` elements, from the one at `first`. `blocks` hold them, and start on a block.
void WidenElements(ElementType type, const uint8_t* blocks, uint64_t first, std::span<float> out);

}  // namespace tensormount::pack
