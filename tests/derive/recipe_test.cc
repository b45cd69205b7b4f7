#include "derive/dequantize/recipe.h"

#include "derive/dequantize/codes.h"
#include "source/compose.h"
#include "support/property.h"
#include "support/support.h"

namespace tensormount::derive {
namespace {

uint32_t CodeAt(std::string_view row, uint64_t column, uint32_t bits) {
  uint32_t code = 0;
  for (uint64_t bit = 0; bit < bits; ++bit) {
    const uint64_t at = column * bits + bit;
    code |= (AsBytes(row)[at / 8] >> at % 8 & 1) << bit;
  }
  return code;
}

TEST(Recipe, AnyWidthAndGroupGivesTheScalarForm) {
  test::ExpectProperty([] {
    const auto from_one_to = [](uint64_t most) {
      return *rc::gen::resize(100, rc::gen::inRange<uint64_t>(1, most + 1));
    };
    const auto bits = static_cast<uint32_t>(from_one_to(2) == 1 ? 4 : from_one_to(8));
    const Shape shape = {from_one_to(3), from_one_to(6), from_one_to(150)};
    const Group group{from_one_to(4),
                      std::array{from_one_to(3), from_one_to(70), 32 * from_one_to(3)}[from_one_to(3) - 1]};
    const Shape groups = {shape[0], DivideUp(shape[1], group.rows), DivideUp(shape[2], group.columns)};
    const uint64_t row_bytes = DivideUp(shape[2] * bits, 8) + from_one_to(3) - 1;
    const std::string codes = test::Noise(shape[0] * shape[1] * row_bytes);
    const std::string zeros = test::Noise(Product(groups).value(), 2);
    std::string scales;
    for (const char byte : test::Noise(zeros.size(), 3)) Append<float>(scales, (static_cast<float>(byte) + 0.5F) / 77);

    std::string expected;
    for (uint64_t row = 0; row < shape[0] * shape[1]; ++row) {
      for (uint64_t column = 0; column < shape[2]; ++column) {
        const uint64_t at =
            (row / shape[1] * groups[1] + row % shape[1] / group.rows) * groups[2] + column / group.columns;
        const auto code = static_cast<float>(CodeAt(std::string_view(codes).substr(row * row_bytes), column, bits));
        const auto scale = Load<float>(&scales[4 * at]);
        Append<uint16_t>(expected, ToBFloat16((code - static_cast<float>(AsBytes(zeros)[at])) * scale + scale));
      }
    }
    const RuntimePtr runtime = Runtime::Start();
    const Tensor factors{"scales", &dtypes::kF32, groups, Literal(scales)};
    const Tensor weights =
        Recipe({"codes", &dtypes::kU8, {codes.size()}, Literal(codes)}, BitStream(bits), shape, *runtime)
            .Minus({"zeros", &dtypes::kU8, groups, Literal(zeros)}, group)
            .Times(factors, group)
            .Plus(factors, group)
            .As(dtypes::kBF16);
    RC_ASSERT(test::ReadAll(*weights.data) == expected);
  });
}

}  // namespace
}  // namespace tensormount::derive
