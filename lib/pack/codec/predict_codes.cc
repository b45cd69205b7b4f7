#include "pack/codec/predict_codes.h"

#include "base/vectorised.h"
#include "formats/gguf/ggml_blocks.h"
#include "pack/codec/nearest_codes.h"
#include "pack/codec/strings.h"

namespace tensormount::pack {
namespace {

// A range of bytes within a quantised block that holds scales. The same range has similar statistics in every block, so
// it is gathered from all blocks and compressed as one string.
struct ScaleField {
  size_t offset;
  size_t size = 1;
};

template <typename Block, ScaleField... kFields>
class CodePredictor {
 public:
  static Bytes Encode(ByteSpan bytes, PartReader& reference, const PredictionHints& /*hints*/) {
    const std::span blocks(reinterpret_cast<const Block*>(bytes.data()), bytes.size() / sizeof(Block));
    Buffer out(bytes.size() + blocks.size() * (kGrid.values + 1) + sizeof...(kFields));
    StringWriter writer(out.data(), Goal::kSmallest);
    (writer.Write(Gather<kFields>(bytes)), ...);
    for (size_t first = 0; first < blocks.size(); first += kRunBlocks) {
      const auto run = blocks.subspan(first, std::min(kRunBlocks, blocks.size() - first));
      Buffer misses(run.size() * kGrid.values);
      ForEachStrip(run, reference, [&](std::span<const Block> strip, const float* values, size_t at) {
        FindMisses(strip, values, misses.data() + at);
      });
      writer.Write(std::move(misses).Share());
    }
    const size_t size = writer.end() - out.data();
    return std::move(out).Share().Part({0, size});
  }

  static bool Decode(ByteSpan stored, PartReader& reference, MutableByteSpan bytes) {
    const std::span blocks(reinterpret_cast<Block*>(bytes.data()), bytes.size() / sizeof(Block));
    StringReader reader(stored);
    if (!(Scatter<kFields>(reader, bytes) && ...)) return false;
    const Buffer misses(std::min(kRunBlocks, blocks.size()) * kGrid.values);
    for (size_t first = 0; first < blocks.size(); first += kRunBlocks) {
      const auto run = blocks.subspan(first, std::min(kRunBlocks, blocks.size() - first));
      if (!reader.Read(misses.span().first(run.size() * kGrid.values))) return false;
      ForEachStrip(run, reference, [&](std::span<Block> strip, const float* values, size_t at) {
        RestoreCodes(strip, values, misses.data() + at);
      });
    }
    return reader.rest().empty();
  }

 private:
  static constexpr ggml::Grid kGrid = Block::kGrid;
  static constexpr size_t kStripBlocks = kStripElements / kGrid.values;
  // The prediction errors ("misses") of this many blocks are compressed together as one string.
  static constexpr size_t kRunBlocks = (1 << 18) / kGrid.values;
  using Codes = ggml::U8<kGrid.values>;

  template <ScaleField kField>
  static Bytes Gather(ByteSpan bytes) {
    const size_t count = bytes.size() / sizeof(Block);
    Buffer string(count * kField.size);
    for (size_t i = 0; i < count; ++i)
      std::memcpy(string.data() + i * kField.size, &bytes[i * sizeof(Block) + kField.offset], kField.size);
    return std::move(string).Share();
  }

  template <ScaleField kField>
  static bool Scatter(StringReader& reader, MutableByteSpan bytes) {
    const size_t count = bytes.size() / sizeof(Block);
    const Buffer string(count * kField.size);
    if (!reader.Read(string.span())) return false;
    const uint8_t* from = string.data();
    for (size_t i = 0; i < count; ++i)
      std::memcpy(&bytes[i * sizeof(Block) + kField.offset], from + i * kField.size, kField.size);
    return true;
  }

  static void ForEachStrip(auto blocks, PartReader& reference, const auto& use) {
    alignas(64) std::array<float, kStripElements> values;
    for (size_t first = 0; first < blocks.size(); first += kStripBlocks) {
      const auto strip = blocks.subspan(first, std::min(kStripBlocks, blocks.size() - first));
      reference.ReadValues({values.data(), strip.size() * kGrid.values});
      use(strip, values.data(), first * kGrid.values);
    }
  }

  struct Guesses {
    Guesses(std::span<const Block> strip, const float* values) {
      std::array<float, kStripBlocks * kGrid.groups()> factors;
      std::array<float, kStripBlocks * kGrid.groups()> bases{};
      for (size_t i = 0; i < strip.size(); ++i)
        strip[i].GetScales(&factors[i * kGrid.groups()], &bases[i * kGrid.groups()]);
      for (size_t g = 0; g < strip.size() * kGrid.groups(); ++g) {
        const uint32_t unless_zero = std::bit_cast<uint32_t>(factors[g]) << 1 == 0 ? 0 : ~0U;
        factors[g] = std::bit_cast<float>(std::bit_cast<uint32_t>(2 / factors[g]) & unless_zero);
      }
      FindNearestCodes({values, strip.size() * kGrid.values, kGrid.group_size, factors.data(), bases.data(), kGrid.zero,
                        kGrid.code_bits},
                       codes.data(), leans_down.data());
    }

    // Negates `distance`, the prediction error of element i, if the element's second-nearest quantised value is below
    // its nearest. When a prediction is wrong, the true value is nearly always the second-nearest. So this turns most
    // errors of -1 into +1, and nearly all stored errors are 0 or 1.
    uint8_t Signed(size_t i, uint8_t distance) const { return (distance ^ leans_down[i]) - leans_down[i]; }

    alignas(64) std::array<uint8_t, kStripElements> codes;
    alignas(64) std::array<uint8_t, kStripElements> leans_down;
  };

  TENSORMOUNT_VECTORISED static void FindMisses(std::span<const Block> strip, const float* values,
                                                uint8_t* __restrict misses) {
    const Guesses guesses(strip, values);
    for (size_t i = 0; i < strip.size(); ++i) StoreAt<Codes>(&misses[i * kGrid.values], strip[i].codes());
    for (size_t i = 0; i < strip.size() * kGrid.values; ++i)
      misses[i] = guesses.Signed(i, misses[i] - guesses.codes[i]);
  }

  TENSORMOUNT_VECTORISED static void RestoreCodes(std::span<Block> strip, const float* values,
                                                  const uint8_t* __restrict misses) {
    Guesses guesses(strip, values);
    for (size_t i = 0; i < strip.size() * kGrid.values; ++i) guesses.codes[i] += guesses.Signed(i, misses[i]);
    for (size_t i = 0; i < strip.size(); ++i)
      strip[i].set_codes(*reinterpret_cast<const Codes*>(&guesses.codes[i * kGrid.values]));
  }
};

template <typename Block, ScaleField... kFields>
constexpr Predictor kCodePredictor{CodePredictor<Block, kFields...>::Encode, CodePredictor<Block, kFields...>::Decode};

// The low and high bytes of an F16 scale are compressed separately.
template <typename Block, size_t kHalf, ScaleField... kOthers>
constexpr Predictor kWithOneHalf = kCodePredictor<Block, ScaleField{kHalf}, ScaleField{kHalf + 1}, kOthers...>;
template <typename Block, size_t kFirst, ScaleField... kOthers>
constexpr Predictor kWithTwoHalves =
    kWithOneHalf<Block, kFirst, ScaleField{kFirst + 2}, ScaleField{kFirst + 3}, kOthers...>;

}  // namespace

constinit const Predictor kQ8ZeroPredictor = kWithOneHalf<ggml::Q8Zero, 0>;
constinit const Predictor kQ4ZeroPredictor = kWithOneHalf<ggml::Q4Zero, 0>;
constinit const Predictor kQ4OnePredictor = kWithTwoHalves<ggml::Q4One, 0>;
constinit const Predictor kQ5ZeroPredictor = kWithOneHalf<ggml::Q5Zero, 0>;
constinit const Predictor kQ5OnePredictor = kWithTwoHalves<ggml::Q5One, 0>;
constinit const Predictor kQ2KPredictor = kWithTwoHalves<ggml::Q2K, 80, ScaleField{0, 16}>;
constinit const Predictor kQ3KPredictor = kWithOneHalf<ggml::Q3K, 108, ScaleField{96, 8}, ScaleField{104, 4}>;
constinit const Predictor kQ4KPredictor =
    kWithTwoHalves<ggml::Q4K, 0, ScaleField{4, 4}, ScaleField{8, 4}, ScaleField{12, 4}>;
constinit const Predictor kQ5KPredictor =
    kWithTwoHalves<ggml::Q5K, 0, ScaleField{4, 4}, ScaleField{8, 4}, ScaleField{12, 4}>;
constinit const Predictor kQ6KPredictor = kWithOneHalf<ggml::Q6K, 208, ScaleField{192, 16}>;

}  // namespace tensormount::pack
