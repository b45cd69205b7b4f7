#include "model/layout.h"

#include "source/compose.h"
#include "support/property.h"
#include "support/support.h"

namespace tensormount {
namespace {

// The definition, one element at a time.
std::string GatherSlowly(std::string_view storage, uint32_t width, const Shape& shape, const Strides& strides) {
  std::string out;
  for (uint64_t element = 0, count = Product(shape).value(); element < count; ++element) {
    uint64_t at = 0;
    for (uint64_t rest = element, axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      at += rest % shape[axis] * strides[axis];
    }
    out += storage.substr(at * width, width);
  }
  return out;
}

TEST(Gather, AnyStridesGiveTheirDefinition) {
  test::ExpectProperty([] {
    const auto below = [](uint64_t limit) { return rc::gen::resize(100, rc::gen::inRange<uint64_t>(0, limit)); };
    const size_t rank = *below(5);
    const auto shape = *rc::gen::container<Shape>(rank, below(7));
    const auto strides = *rc::gen::container<Strides>(rank, below(9));
    const uint32_t width = 1U << *below(5);
    const std::string storage = test::Noise(ElementsSpanned(shape, strides).value() * width);
    const RuntimePtr runtime = Runtime::Start();
    RC_ASSERT(test::ReadAll(*Gather(Literal(storage), width, shape, strides, *runtime)) ==
              GatherSlowly(storage, width, shape, strides));
  });
}

TEST(Gather, WordsTransposeInVectorsAsOneAtATime) {
  const std::string storage = test::Noise(4 * 37 * 53);
  EXPECT_EQ(test::ReadAll(*Gather(Literal(storage), 4, {37, 53}, {1, 37}, *Runtime::Start())),
            GatherSlowly(storage, 4, {37, 53}, {1, 37}));
}

class LargeGather : public test::WithFolder {};

TEST_F(LargeGather, ReadsItsStorageAtMostTwice) {
  const std::string storage = test::Noise(26 * kMiB);
  Write("storage", storage);
  const std::pair<Shape, Strides> kViews[] = {{{1301, 1303}, {1, 1301}}, {{2, 801, 803}, {643'203, 1, 801}},
                                              {{3, 560'001}, {1, 3}},    {{70, 90, 260}, {90, 1, 6300}},
                                              {{1500}, {1100}},          {{5, 300'000}, {0, 5}}};
  for (const auto& [shape, strides] : kViews) {
    const RuntimePtr runtime = Runtime::Start({.cache = {.memory_bytes = kMiB}});
    test::ExpectReadsLike(*Gather(Open("storage", *runtime), 16, shape, strides, *runtime),
                          GatherSlowly(storage, 16, shape, strides), 6);
    EXPECT_LE(runtime->counters.source_bytes_read, 2 * storage.size()) << ShapeText(shape);
  }
}

TEST(Gather, RefusesToReachPastItsStorage) {
  const RuntimePtr runtime = Runtime::Start();
  EXPECT_THAT([&] { Gather(Literal("abcd"), 1, {2, 2}, {3, 1}, *runtime); }, test::Fails("2x2 reaches past its data"));
  EXPECT_THAT([&] { Gather(Literal("abcd"), 1, {3}, {UINT64_MAX}, *runtime); }, test::Fails("reaches past its data"));
}

TEST(ByteOrder, ComplexNumbersSwapEachHalf) {
  EXPECT_EQ(test::ReadAll(*FromBigEndian(Literal("abcdefgh"), dtypes::kC64)), "dcbahgfe");
  EXPECT_EQ(FromBigEndian(Literal("abcdefgh"), dtypes::kI64)->Read({1, 3}).text(), "gfe");
}

}  // namespace
}  // namespace tensormount
