#include "base/text.h"

#include <random>

#include "base/file.h"
#include "base/hash.h"
#include "base/sha256_pair.h"
#include "support/support.h"

namespace tensormount {
namespace {

TEST(Text, PrintableDisarmsWhatTerminalsActOn) {
  EXPECT_EQ(Printable("a\x1b[2J\n\x7f"), R"(a\x1b[2J\x0a\x7f)");
  EXPECT_EQ(Printable("gewicht_ü重"), "gewicht_ü重");
  EXPECT_EQ(Printable("\xc2\x9b|\xe2\x80\xae|\xff|\xed\xa0\x80"), R"(\xc2\x9b|\xe2\x80\xae|\xff|\xed\xa0\x80)");
}

TEST(Text, NaturalOrderComparesNumbersByValue) {
  std::vector<std::string> names = {"h.10.w", "h.2.w", "h.02.w", "h", "h.2.b", "g99999999999999999999999"};
  std::ranges::sort(names, NaturalLess);
  EXPECT_THAT(names, testing::ElementsAre("g99999999999999999999999", "h", "h.2.b", "h.02.w", "h.2.w", "h.10.w"));
}

TEST(Text, SizesAreRounded) {
  EXPECT_EQ(HumanSize(1023), "1023 B");
  EXPECT_EQ(HumanSize(3 * kGiB / 2), "1.5 GiB");
  EXPECT_EQ(HumanSize(UINT64_MAX), "16.0 EiB");
}

TEST(Hash, MatchesPublishedVectors) {
  EXPECT_EQ(Hex(Sha256::Of(AsBytes("abc"))), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(Crc32(AsBytes("6789"), Crc32(AsBytes("12345"))), 0xCBF43926);
}

TEST(Hash, TwoAtOnceGiveWhatTheyDoInTurn) {
  const std::string noise = test::Noise(100'000);
  for (size_t size = 0; size < 300; ++size) {
    const ByteSpan first = AsBytes(noise).first(size);
    const ByteSpan second = AsBytes(noise).last(size * size % (size % 2 == 0 ? 200 : noise.size()));
    EXPECT_EQ(Sha256OfBoth(first, second), (std::array{Sha256::Of(first), Sha256::Of(second)})) << size;
  }
}

TEST(Hash, LeavesSideBySideGiveWhatTheyDoInTurn) {
  constexpr size_t kLeaf = 32 * kKiB;
  std::string text(300 * kLeaf, '\0');
  std::ranges::generate(text, std::minstd_rand(1));
  for (const size_t leaves : {0, 1, 7, 8, 16, 17, 32, 299}) {
    for (const size_t rest : {0, 1, 55, 56, 63, 64, 65, 32767}) {
      const ByteSpan bytes = AsBytes(text).subspan(1, leaves * kLeaf + rest);
      Sha256 root;
      for (size_t at = 0; at < bytes.size(); at += kLeaf) {
        root.Add(Sha256::Of(bytes.subspan(at, std::min(kLeaf, bytes.size() - at))));
      }
      EXPECT_EQ(LeafHash(bytes), root.Finish()) << bytes.size();
    }
  }
}

TEST(Numbers, OverflowHasNoValue) {
  EXPECT_EQ(Add(kMaxSize, 1), std::nullopt);
  EXPECT_EQ(Multiply(uint64_t{1} << 32, uint64_t{1} << 32), std::nullopt);
  EXPECT_EQ(Product(std::array<uint64_t, 3>{UINT64_MAX, UINT64_MAX, 0}), 0);
  EXPECT_FALSE((Extent{8, UINT64_MAX}.FitsIn(100)));
}

TEST(Paths, OnlyContainedNamesPass) {
  for (const char* name : {"a", "a/b", "..a", "a..", "./a"}) EXPECT_TRUE(IsContainedPath(name)) << name;
  for (const char* name : {"", "/a", "..", "../a", "a/../../b", "a/.."}) EXPECT_FALSE(IsContainedPath(name)) << name;
  EXPECT_FALSE(IsContainedPath(std::string("a\0b", 3)));
}

}  // namespace
}  // namespace tensormount
