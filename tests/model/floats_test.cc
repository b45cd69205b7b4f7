#include "model/floats.h"

#include <cmath>
#include <numeric>

#include "support/support.h"

namespace tensormount {
namespace {

// The definition of binary16.
float HalfByDefinition(int bits) {
  const int exponent = bits >> 10 & 31;
  const auto mantissa = static_cast<float>(bits & 1023);
  const float special = mantissa == 0 ? INFINITY : NAN;
  const float magnitude =
      exponent == 31 ? special : std::ldexp(exponent == 0 ? mantissa : mantissa + 1024, std::max(exponent, 1) - 25);
  return bits >= 0x8000 ? -magnitude : magnitude;
}

TEST(Floats, EveryHalfWidensAsDefined) {
  std::vector<uint16_t> all(1 << 16);
  std::iota(all.begin(), all.end(), 0);
  std::vector<float> widened(all.size());
  WidenF16(reinterpret_cast<const uint8_t*>(all.data()), all.size(), widened.data());
  for (const uint16_t bits : all) {
    const float expected = HalfByDefinition(bits);
    ASSERT_TRUE(std::isnan(expected) ? std::isnan(widened[bits])
                                     : std::bit_cast<uint32_t>(expected) == std::bit_cast<uint32_t>(widened[bits]))
        << bits;
  }
}

TEST(Floats, EveryTieRoundsToEvenAndItsNeighboursToNearest) {
  for (int bits = 0; bits < 0x7C00; ++bits) {
    const double next = bits == 0x7BFF ? 65536 : HalfByDefinition(bits + 1);
    const double tie = (HalfByDefinition(bits) + next) / 2;
    ASSERT_EQ(ToHalf(tie), bits + bits % 2);
    ASSERT_EQ(ToHalf(std::nextafter(tie, 0)), bits);
    ASSERT_EQ(ToHalf(-std::nextafter(tie, INFINITY)), 0x8000 + bits + 1);
  }
  EXPECT_EQ(ToHalf(1e300), 0x7C00);
  EXPECT_EQ(ToBFloat16(1 + 0x1p-8 + 0x1p-40), 0x3F81);  // Through a float it would be a tie.
}

TEST(Floats, ManyNarrowAsEachDoesAlone) {
  // Every upper half, with lower halves on and around the ties of both types.
  std::vector<float> values;
  for (const uint32_t lower : {0x0000, 0x0FFF, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0x8001, 0xF000}) {
    for (uint32_t upper = 0; upper < 1 << 16; ++upper) values.push_back(std::bit_cast<float>(upper << 16 | lower));
  }
  values.resize(values.size() - 3);
  for (const auto& [many, one] : {std::pair(&NarrowToHalf, &ToHalf), {&NarrowToBFloat16, &ToBFloat16}}) {
    std::vector<uint16_t> narrow(values.size());
    auto* out = reinterpret_cast<uint8_t*>(narrow.data());
    EXPECT_TRUE(many(values, out));
    for (size_t i = 0; i < values.size(); ++i) {
      if (narrow[i] != one(values[i])) FAIL() << values[i];
    }
    EXPECT_FALSE(many(std::vector<float>(40, INFINITY), out));
  }
}

TEST(Floats, ManyE4M3WidenAsEachDoesAlone) {
  std::array<uint8_t, 256> all{};
  std::iota(all.begin(), all.end(), 0);
  std::array<float, 256> widened{};
  WidenF8E4M3(all.data(), all.size(), widened.data());
  for (const uint8_t bits : all) {
    float alone = 0;
    WidenF8E4M3(&bits, 1, &alone);
    EXPECT_EQ(std::bit_cast<uint32_t>(widened[bits]), std::bit_cast<uint32_t>(alone)) << +bits;
  }
}

}  // namespace
}  // namespace tensormount
