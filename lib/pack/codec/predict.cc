#include "pack/codec/predict.h"

#include <cfenv>

#include "source/source.h"

namespace tensormount::pack {
namespace {

// Sets the default floating-point environment while in scope. A program that uses this library may have enabled
// flush-to-zero or another rounding mode, which would change the bytes that a chunk decodes to.
class ScopedDefaultFloatEnvironment {
 public:
  ScopedDefaultFloatEnvironment() {
    std::fegetenv(&before_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~ScopedDefaultFloatEnvironment() { std::fesetenv(&before_); }
  ScopedDefaultFloatEnvironment(const ScopedDefaultFloatEnvironment&) = delete;
  ScopedDefaultFloatEnvironment& operator=(const ScopedDefaultFloatEnvironment&) = delete;

 private:
  std::fenv_t before_{};
};

Extent WholeBlocksOf(uint64_t size, const Prediction& prediction) {
  const uint64_t after_lead = size - prediction.lead;
  return {prediction.lead, after_lead - after_lead % TraitsOf(prediction.type).block_bytes};
}

}  // namespace

bool Prediction::IsValidFor(uint64_t size) const {
  if (type == ElementType::Zero || type > ElementType::MAX || size > kLargestPredictedChunk || lead > size)
    return false;
  uint64_t count = 0;
  for (const Part& part : parts) {
    const bool is_of_right_sort =
        part.type == ElementType::Zero || (part.type == ElementType::Byte) == (type == ElementType::Byte);
    if (!part.is_valid() || !is_of_right_sort) return false;
    count += part.count;
  }
  return count > 0 && count == TraitsOf(type).ElementsIn(size - lead);
}

uint64_t Scaling::CountFor(uint64_t elements) const {
  const uint64_t last_row = tiles.first_row + (tiles.first_column + elements - 1) / tiles.columns;
  return (last_row / tiles.height + 1) * tiles.per_row();
}

Bytes EncodePredicted(ByteSpan bytes, const Prediction& prediction, const ReadSome& read,
                      const PredictionHints& hints) {
  const ScopedDefaultFloatEnvironment standard;
  const Extent blocks = WholeBlocksOf(bytes.size(), prediction);
  PartReader reference(prediction.parts, read);
  return Join(
      {CopyOf(bytes.first(blocks.offset)), CopyOf(bytes.subspan(blocks.end())),
       TraitsOf(prediction.type).predictor->encode(bytes.subspan(blocks.offset, blocks.size), reference, hints)});
}

std::optional<Bytes> DecodePredicted(ByteSpan stored, size_t size, const Prediction& prediction, const ReadSome& read,
                                     uint8_t* destination) {
  const ScopedDefaultFloatEnvironment standard;
  const Extent blocks = WholeBlocksOf(size, prediction);
  const size_t loose_size = size - blocks.size;
  if (stored.size() < loose_size) return std::nullopt;
  Buffer out(size, destination);
  std::copy_n(stored.data(), blocks.offset, out.data());
  std::copy_n(stored.data() + blocks.offset, size - blocks.end(), out.data() + blocks.end());
  PartReader reference(prediction.parts, read);
  const Predictor& predictor = *TraitsOf(prediction.type).predictor;
  if (!predictor.decode(stored.subspan(loose_size), reference, out.span().subspan(blocks.offset, blocks.size)))
    return std::nullopt;
  return std::move(out).Share();
}

}  // namespace tensormount::pack
