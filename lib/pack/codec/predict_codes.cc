#include "pack/codec/predict_codes.h"

#include "base/vectorised.h"
#include "formats/gguf/ggml_blocks.h"
#include "pack/codec/strings.h"

namespace tensormount::pack {
namespace {

// Bytes of each block that hold scales and are alike, and so make one string.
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
  static constexpr size_t kRunBlocks = (1 << 18) / kGrid.values;  // Whose misses are one string.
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

  // Which half of which code's interval each value lies in: twice the nearest code, plus 1 if the second nearest is the
  // one above it.
  static void FindHalves(std::span<const Block> strip, const float* values, uint16_t* __restrict halves) {
    constexpr uint32_t kInfinity = 0x7F800000;
    constexpr auto kHighest = std::bit_cast<uint32_t>(float{(2 << kGrid.code_bits) - 1});
    std::array<float, kStripBlocks * kGrid.groups()> factors, bases;
    const size_t groups = strip.size() * kGrid.groups();
    for (size_t i = 0; i < strip.size(); ++i)
      strip[i].GetScales(&factors[i * kGrid.groups()], &bases[i * kGrid.groups()]);
    // The tests of bits here and below are tests of values that every compiler vectorises.
    for (size_t g = 0; g < groups; ++g) {
      const uint32_t unless_zero = std::bit_cast<uint32_t>(factors[g]) << 1 == 0 ? 0 : ~0U;
      factors[g] = std::bit_cast<float>(std::bit_cast<uint32_t>(2 / factors[g]) & unless_zero);
    }
    for (size_t g = 0; g < groups; ++g, values += kGrid.group_size, halves += kGrid.group_size) {
      const float factor = factors[g];
      const float base = kGrid.has_base ? bases[g] : 0;
#pragma GCC unroll 1
      for (size_t i = 0; i < kGrid.group_size; ++i) {
        const auto bits = std::bit_cast<uint32_t>((values[i] - base) * factor + float{2 * kGrid.zero + 1});
        const uint32_t unless_negative_or_nan = bits > kInfinity ? 0 : ~0U;
        halves[i] = static_cast<int32_t>(std::bit_cast<float>(std::min(bits, kHighest) & unless_negative_or_nan));
      }
    }
  }

  // A miss counts towards the second nearest code, so nearly all are 0 or 1.
  static uint8_t Towards(uint16_t half, uint8_t distance) {
    const auto if_below = static_cast<uint8_t>((half & 1) - 1);
    return (distance ^ if_below) - if_below;
  }

  TENSORMOUNT_VECTORISED static void FindMisses(std::span<const Block> strip, const float* values,
                                                uint8_t* __restrict misses) {
    alignas(64) std::array<uint16_t, kStripElements> halves;
    alignas(64) std::array<uint8_t, kStripElements> codes;
    FindHalves(strip, values, halves.data());
    for (size_t i = 0; i < strip.size(); ++i) StoreAt<Codes>(&codes[i * kGrid.values], strip[i].codes());
    for (size_t i = 0; i < strip.size() * kGrid.values; ++i)
      misses[i] = Towards(halves[i], codes[i] - (halves[i] >> 1));
  }

  TENSORMOUNT_VECTORISED static void RestoreCodes(std::span<Block> strip, const float* values, const uint8_t* misses) {
    alignas(64) std::array<uint16_t, kStripElements> halves;
    alignas(64) std::array<uint8_t, kStripElements> codes;
    FindHalves(strip, values, halves.data());
    for (size_t i = 0; i < strip.size() * kGrid.values; ++i)
      codes[i] = (halves[i] >> 1) + Towards(halves[i], misses[i]);
    for (size_t i = 0; i < strip.size(); ++i) strip[i].set_codes(Load<Codes>(&codes[i * kGrid.values]));
  }
};

template <typename Block, ScaleField... kFields>
constexpr Predictor kCodePredictor{CodePredictor<Block, kFields...>::Encode, CodePredictor<Block, kFields...>::Decode};

// Each byte of an F16 scale is a field of its own.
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
