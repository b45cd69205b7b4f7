#include "pack/codec/predict_floats.h"

#include "base/vectorised.h"
#include "pack/codec/difference.h"
#include "pack/codec/float_rounding.h"
#include "pack/codec/stored_scales.h"
#include "source/source.h"

namespace tensormount::pack {
namespace {

enum GuessOutcome : uint8_t { kGuessIsRight, kDifferenceFollows };

Bytes OneByte(uint8_t byte) { return CopyOf({&byte, 1}); }

Bytes EncodeCorrection(ByteSpan elements, ByteSpan guess, const PredictionHints& hints) {
  if (AsText(elements) == AsText(guess)) return OneByte(kGuessIsRight);
  return Join({OneByte(kDifferenceFollows), EncodeDifference(elements, guess, hints.dtype, hints.goal)});
}

// On entry `elements` holds the prediction, which is corrected in place. Returns false if `stored` is malformed.
bool ApplyCorrection(ByteSpan stored, MutableByteSpan elements) {
  if (stored.empty() || stored.front() > kDifferenceFollows) return false;
  if (stored.front() == kGuessIsRight) return stored.size() == 1;
  return DecodeDifference(stored.subspan(1), CopyOf(elements).span(), elements.data()).has_value();
}

template <auto kNarrow>
TENSORMOUNT_VECTORISED void NarrowAll(const float* values, size_t count, uint8_t* out) {
  using T = decltype(kNarrow(0));
  TENSORMOUNT_INDEPENDENT
  for (size_t i = 0; i < count; ++i) StoreAt<T>(out + i * sizeof(T), kNarrow(BitsOrZeroForNan(values[i])));
}

void GuessBytes(PartReader& reference, MutableByteSpan guess) { reference.ReadBytes(guess); }

template <auto kNarrow>
void GuessFloats(PartReader& reference, MutableByteSpan guess) {
  constexpr size_t kWidth = sizeof(kNarrow(0));
  std::array<float, kStripElements> values;
  for (size_t at = 0; at < guess.size(); at += kStripElements * kWidth) {
    const size_t count = std::min(kStripElements, (guess.size() - at) / kWidth);
    reference.ReadValues({values.data(), count});
    NarrowAll<kNarrow>(values.data(), count, &guess[at]);
  }
}

template <auto kGuess>
constexpr Predictor kUnscaledPredictor{[](ByteSpan elements, PartReader& reference, const PredictionHints& hints) {
                                         const Buffer guess(elements.size());
                                         kGuess(reference, guess.span());
                                         return EncodeCorrection(elements, guess.span(), hints);
                                       },
                                       [](ByteSpan stored, PartReader& reference, MutableByteSpan elements) {
                                         kGuess(reference, elements);
                                         return ApplyCorrection(stored, elements);
                                       }};

TENSORMOUNT_VECTORISED void DivideAll(float* values, size_t count, float divisor) {
  for (size_t i = 0; i < count; ++i) values[i] /= divisor;
}

TENSORMOUNT_VECTORISED void RoundAllToBF16(float* values, size_t count) {
  for (size_t i = 0; i < count; ++i)
    values[i] = std::bit_cast<float>(uint32_t{AsBF16(BitsOrZeroForNan(values[i]))} << 16);
}

// Reads `count` values from `reference`, a strip at a time, and divides each by its FP8 scale. For each strip, calls
// use(index of its first value, quotients).
void ForEachScaledStrip(PartReader& reference, size_t count, const Scaling& scaling, const auto& use) {
  const Scaling::Tiles& tiles = scaling.tiles;
  uint64_t row = tiles.first_row;
  uint64_t column = tiles.first_column;
  std::array<float, kStripElements> values;
  for (size_t first = 0; first < count; first += kStripElements) {
    const std::span strip(values.data(), std::min(kStripElements, count - first));
    reference.ReadValues(strip);
    for (size_t at = 0; at < strip.size();) {
      const size_t run = std::min({strip.size() - at, tiles.width - column % tiles.width, tiles.columns - column});
      DivideAll(&strip[at], run, scaling.scales[row / tiles.height * tiles.per_row() + column / tiles.width]);
      at += run;
      column = (column + run) % tiles.columns;
      row += column == 0 ? 1 : 0;
    }
    use(first, strip);
  }
}

TENSORMOUNT_VECTORISED size_t CountEqual(ByteSpan a, const uint8_t* b) {
  uint32_t count = 0;
  for (size_t i = 0; i < a.size(); ++i) count += a[i] == b[i] ? 1 : 0;
  return count;
}

// Encodes FP8 elements, predicting each as its source value divided by its scale. A quantiser that computes in BF16
// rounds that quotient twice: to BF16, and then to FP8. The model file does not say whether that happened, so both
// ways are tried.
template <auto kNarrow>
Bytes EncodeScaled(ByteSpan elements, PartReader& reference, const PredictionHints& hints) {
  const Buffer direct(elements.size());
  const Buffer through_bf16(elements.size());
  ForEachScaledStrip(reference, elements.size(), hints.scaling, [&](size_t first, std::span<float> quotients) {
    NarrowAll<kNarrow>(quotients.data(), quotients.size(), direct.data() + first);
    RoundAllToBF16(quotients.data(), quotients.size());
    NarrowAll<kNarrow>(quotients.data(), quotients.size(), through_bf16.data() + first);
  });
  const bool rounds_twice = CountEqual(elements, through_bf16.data()) > CountEqual(elements, direct.data());
  return Join({OneByte(rounds_twice ? 1 : 0), EncodeScaling(hints.scaling),
               EncodeCorrection(elements, (rounds_twice ? through_bf16 : direct).span(), hints)});
}

template <auto kNarrow>
bool DecodeScaled(ByteSpan stored, PartReader& reference, MutableByteSpan elements) {
  if (stored.empty() || stored.front() > 1) return false;
  const bool rounds_twice = stored.front() == 1;
  stored = stored.subspan(1);
  const std::optional<Scaling> scaling = TakeScaling(stored, elements.size());
  if (!scaling) return false;
  ForEachScaledStrip(reference, elements.size(), *scaling, [&](size_t first, std::span<float> quotients) {
    if (rounds_twice) RoundAllToBF16(quotients.data(), quotients.size());
    NarrowAll<kNarrow>(quotients.data(), quotients.size(), &elements[first]);
  });
  return ApplyCorrection(stored, elements);
}

}  // namespace

constinit const Predictor kBytePredictor = kUnscaledPredictor<GuessBytes>;
constinit const Predictor kF32Predictor = kUnscaledPredictor<GuessFloats<AsF32>>;
constinit const Predictor kF16Predictor = kUnscaledPredictor<GuessFloats<AsF16>>;
constinit const Predictor kBF16Predictor = kUnscaledPredictor<GuessFloats<AsBF16>>;
constinit const Predictor kF8E4M3Predictor{EncodeScaled<AsE4M3>, DecodeScaled<AsE4M3>};
constinit const Predictor kF8E5M2Predictor{EncodeScaled<AsE5M2>, DecodeScaled<AsE5M2>};

}  // namespace tensormount::pack
