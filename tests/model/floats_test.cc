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

}  // namespace
}  // namespace tensormount
