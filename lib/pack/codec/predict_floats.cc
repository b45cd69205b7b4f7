#include "pack/codec/predict_floats.h"

#include "base/vectorised.h"
#include "pack/codec/difference.h"
#include "pack/codec/planes.h"
#include "pack/codec/strings.h"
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

constexpr uint32_t kSignBit = 0x80000000;
constexpr uint32_t kInfinityBits = 0x7F800000;

// CPUs produce different NaN bit patterns, so NaNs become zero to keep predictions the same on every machine.
uint32_t BitsOrZeroForNan(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits & ~kSignBit) > kInfinityBits ? 0 : bits;
}

// Drops the low `kDropped` bits, rounding to nearest with ties to even. `bits` must not be a NaN.
template <int kDropped>
uint32_t WithoutLowBits(uint32_t bits) {
  return (bits + (1U << (kDropped - 1)) - 1 + (bits >> kDropped & 1)) >> kDropped;
}

// Converts an F32 magnitude to a float format with `kMantissa` mantissa bits and exponent bias `kBias`. The value must
// not overflow that format.
template <int kMantissa, int kBias>
uint32_t NarrowMagnitude(uint32_t magnitude) {
  constexpr uint32_t kSmallestNormal = uint32_t{127 + 1 - kBias} << 23;
  // A float whose ULP is the target format's smallest subnormal, so adding it rounds to a multiple of that subnormal.
  constexpr uint32_t kRounder = kSmallestNormal + (uint32_t{23 - kMantissa} << 23);
  const uint32_t subnormal =
      std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + std::bit_cast<float>(kRounder)) - kRounder;
  const uint32_t normal = WithoutLowBits<23 - kMantissa>(magnitude) - (uint32_t{127 - kBias} << kMantissa);
  const uint32_t is_subnormal = magnitude < kSmallestNormal ? ~0U : 0;
  return (subnormal & is_subnormal) | (normal & ~is_subnormal);
}

// Converts F32 bits to a narrower float format, clamping the magnitude to `kLargest`.
template <typename T, int kMantissa, int kBias, int kLargest>
T NarrowBits(uint32_t bits) {
  const uint32_t magnitude = std::min(bits & ~kSignBit, std::bit_cast<uint32_t>(float{kLargest}));
  return NarrowMagnitude<kMantissa, kBias>(magnitude) | (bits & kSignBit) >> (32 - 8 * sizeof(T));
}

uint32_t AsF32(uint32_t bits) { return bits; }
uint16_t AsBF16(uint32_t bits) { return WithoutLowBits<16>(bits); }
uint16_t AsF16(uint32_t bits) { return NarrowBits<uint16_t, 10, 15, 65536>(bits); }  // 65536 encodes as F16 infinity.
uint8_t AsE4M3(uint32_t bits) { return NarrowBits<uint8_t, 3, 7, 448>(bits); }
uint8_t AsE5M2(uint32_t bits) { return NarrowBits<uint8_t, 2, 15, 57344>(bits); }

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

// Calls use(first, quotients) for each strip of `count` values, each divided by its scale.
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

constexpr PlaneLayout kScalePlanes{sizeof(float)};

Bytes EncodeScaling(const Scaling& scaling) {
  const size_t count = scaling.scales.size();
  Buffer buffer(count * sizeof(float));
  SplitPlanes(reinterpret_cast<const uint8_t*>(scaling.scales.data()), count, kScalePlanes, buffer.data());
  const Bytes planes = std::move(buffer).Share();
  Buffer out(sizeof scaling.tiles + planes.size() + sizeof(float));
  StoreAt<Scaling::Tiles>(out.data(), scaling.tiles);
  StringWriter writer(out.data() + sizeof scaling.tiles, Goal::kSmallest);
  for (size_t k = 0; k < sizeof(float); ++k) writer.Write(planes.Part({k * count, count}));
  const size_t size = writer.end() - out.data();
  return std::move(out).Share().Part({0, size});
}

// Parses the scales at the front of `stored` and advances past them. Returns nullopt if they are malformed.
std::optional<Scaling> TakeScaling(ByteSpan& stored, size_t elements) {
  if (stored.size() < sizeof(Scaling::Tiles)) return std::nullopt;
  Scaling scaling{Load<Scaling::Tiles>(stored.data())};
  const Scaling::Tiles& tiles = scaling.tiles;
  if (tiles.width == 0 || tiles.first_row >= tiles.height || tiles.first_column >= tiles.columns) return std::nullopt;
  const size_t count = scaling.CountFor(elements);
  if (count > Scaling::kMaxScales) return std::nullopt;
  const Buffer buffer(count * sizeof(float));
  StringReader reader(stored.subspan(sizeof tiles));
  std::array<const uint8_t*, 8> planes{};
  for (size_t k = 0; k < sizeof(float); ++k) {
    planes[k] = buffer.data() + k * count;
    if (!reader.Read(buffer.span().subspan(k * count, count))) return std::nullopt;
  }
  scaling.scales.resize(count);
  MergePlanes(planes, count, kScalePlanes, reinterpret_cast<uint8_t*>(scaling.scales.data()));
  stored = reader.rest();
  return scaling;
}

TENSORMOUNT_VECTORISED size_t CountEqual(ByteSpan a, const uint8_t* b) {
  uint32_t count = 0;
  for (size_t i = 0; i < a.size(); ++i) count += a[i] == b[i] ? 1 : 0;
  return count;
}

// A quantiser that computes in BF16 rounds twice. The model file does not say whether it did, so both ways are tried.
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
