#include "pack/codec/element_types.h"

#include "formats/gguf/ggml_values.h"
#include "pack/codec/predict_codes.h"
#include "pack/codec/predict_floats.h"

namespace tensormount::pack {
namespace {

void CopyF32(const uint8_t* in, size_t count, float* out) { std::memcpy(out, in, count * sizeof(float)); }

// In the order of ElementType.
constexpr ElementTraits kElementTraits[] = {
    {1, 1, 0, nullptr, nullptr},
    {1, 1, 0, nullptr, &kBytePredictor},
    {4, 1, 32, CopyF32, &kF32Predictor},
    {2, 1, 17, WidenF16, &kF16Predictor},
    {2, 1, 16, WidenBF16, &kBF16Predictor},
    {1, 1, 4, WidenF8E4M3, &kF8E4M3Predictor},
    {1, 1, 3, WidenF8E5M2, &kF8E5M2Predictor},
    {34, 32, 8, ggml::WidenQ8Zero, &kQ8ZeroPredictor},
    {18, 32, 4, ggml::WidenQ4Zero, &kQ4ZeroPredictor},
    {20, 32, 4, ggml::WidenQ4One, &kQ4OnePredictor},
    {22, 32, 5, ggml::WidenQ5Zero, &kQ5ZeroPredictor},
    {24, 32, 5, ggml::WidenQ5One, &kQ5OnePredictor},
    {84, 256, 2, ggml::WidenQ2K, &kQ2KPredictor},
    {110, 256, 3, ggml::WidenQ3K, &kQ3KPredictor},
    {144, 256, 4, ggml::WidenQ4K, &kQ4KPredictor},
    {176, 256, 5, ggml::WidenQ5K, &kQ5KPredictor},
    {210, 256, 6, ggml::WidenQ6K, &kQ6KPredictor},
};
static_assert(std::size(kElementTraits) == static_cast<size_t>(ElementType::MAX) + 1);

}  // namespace

const ElementTraits& TraitsOf(ElementType type) { return kElementTraits[static_cast<size_t>(type)]; }

std::optional<ElementType> ElementTypeOf(const DType& dtype) {
  for (const ElementType type : fb::pack::EnumValuesElementType()) {
    if (TraitsOf(type).widen != nullptr && dtype.name == fb::pack::EnumNameElementType(type)) return type;
  }
  return std::nullopt;
}

void WidenElements(ElementType type, const uint8_t* blocks, uint64_t first, std::span<float> out) {
  const ElementTraits& traits = TraitsOf(type);
  while (!out.empty()) {
    const uint8_t* block = blocks + traits.BytesFor(first);
    const size_t skipped = first % traits.block_elements;
    size_t done = out.size() - out.size() % traits.block_elements;
    if (skipped == 0 && done > 0) {
      traits.widen(block, done / traits.block_elements, out.data());
    } else {
      std::array<float, 256> whole_block;
      traits.widen(block, 1, whole_block.data());
      done = std::min(out.size(), traits.block_elements - skipped);
      std::copy_n(&whole_block[skipped], done, out.data());
    }
    first += done;
    out = out.subspan(done);
  }
}

}  // namespace tensormount::pack
