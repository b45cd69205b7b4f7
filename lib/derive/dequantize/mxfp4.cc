// Dequantises gpt-oss's MXFP4, in which each block of 32 FP4 (E2M1) values has a power-of-two scale.
#include "derive/computed.h"
#include "derive/dequantize/codes.h"
#include "derive/dequantize/fp8.h"
#include "derive/dequantize/scheme.h"

namespace tensormount::derive {
namespace {

void WidenLoneF4(const uint8_t* in, size_t count, float* out) {
  static const std::array<float, 16> kValues = [] {
    std::array<float, 16> values{};
    WidenF4(std::array<uint8_t, 8>{0x10, 0x32, 0x54, 0x76, 0x98, 0xBA, 0xDC, 0xFE}.data(), 8, values.data());
    return values;
  }();
  for (size_t i = 0; i < count; ++i) out[i] = kValues[in[i] & 15];
}
constexpr DType kLoneF4{"F4, one to a byte", dtypes::kQuantised, 1, 1, WidenLoneF4};

bool IsMxBlocks(const Tensor& tensor) {
  return (tensor.name.ends_with("_blocks") || tensor.name.ends_with(".blocks")) && *tensor.dtype == dtypes::kU8 &&
         tensor.shape.size() >= 3 && tensor.shape.back() == kMxBlock / 2;
}

void UndoMxfp4(Weights& weights, const Config& /*settings*/) {
  Runtime& runtime = weights.runtime();
  for (const std::string& stem : weights.StemsOf("blocks")) {
    if (!IsMxBlocks(*weights.Find(stem + "blocks"))) continue;
    Tensor codes = weights.Take(stem + "blocks");
    codes.shape.pop_back();
    const Tensor scales =
        Reinterpreted(weights.Take(stem + "scales", {&dtypes::kU8, &dtypes::kF8E8M0}, 2), dtypes::kF8E8M0);
    const std::string name = stem.substr(0, stem.size() - 1);
    if (stem.ends_with('.')) {  // OpenAI's own layout.
      codes.shape.back() *= kMxBlock / 2;
      weights.Put(name, Fp4Recipe(codes, runtime).Times(scales, EachRow(kMxBlock)));
      continue;
    }
    // This is transformers' layout, in which the unquantised weight is the transpose of the quantised one.
    codes.dtype = &dtypes::kU32;
    codes.shape.back() *= kMxBlock / 8;
    codes = TransposedNibbles(codes, {0, 1, 2, 3, 4, 5, 6, 7}, runtime);
    weights.Put(name, Recipe(codes, kLoneF4, codes.shape, runtime).Times(Transposed(scales, runtime), {kMxBlock, 1}));
  }
}

}  // namespace

Recipe Fp4Recipe(const Tensor& bytes, Runtime& runtime) {
  Shape shape = bytes.shape;
  shape.back() *= 2;
  return {bytes, dtypes::kF4, std::move(shape), runtime};
}

constexpr Scheme kMxfp4 = {"mxfp4", IsMxBlocks, UndoMxfp4,
                           [](const Model&, const Config& settings) { RequireKnownSettings(settings, ""); }};

}  // namespace tensormount::derive
