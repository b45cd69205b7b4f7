#include "pack/codec/predict.h"

#include <cfenv>
#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "pack/codec/nearest_codes.h"
#include "pack/pack.h"
#include "source/local.h"
#include "source/stream.h"
#include "support/support.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace tensormount::pack {
namespace {

using ByteVector = std::vector<uint8_t>;

// Mostly ordinary weights, among them every sort of float that processors could disagree on.
float AwkwardFloat(std::mt19937_64& random) {
  constexpr std::array<uint32_t, 12> kSpecial = {0,          0x80000000, 0x7F800000, 0xFF800000,
                                                 0x7FC00000, 0xFFC12345, 0x7F800001, 1,
                                                 0x807FFFFF, 0x7F7FFFFF, 0x477FF000, 0x33000000};
  if (random() % 8 == 0) return std::bit_cast<float>(kSpecial[random() % kSpecial.size()]);
  if (random() % 8 == 0) return std::bit_cast<float>(static_cast<uint32_t>(random()) & 0xFFFF9000);  // Often a tie.
  return std::normal_distribution<float>(0, 0.05F)(random);
}

// Any bytes are valid blocks. Runs of zeros give zero scales, and runs of ones give NaNs.
ByteVector AwkwardBlocks(ElementType type, size_t size, std::mt19937_64& random) {
  ByteVector bytes(size);
  for (size_t at = 0; at < size;) {
    const size_t end = std::min<size_t>(size, at + 1 + random() % 300);
    for (const uint64_t sort = random() % 6; at < end; ++at) bytes[at] = sort == 0 ? 0 : sort == 1 ? 0xFF : random();
  }
  for (size_t at = 0; type == ElementType::F32 && at + 4 <= size; at += 4)
    StoreAt<float>(&bytes[at], AwkwardFloat(random));
  return bytes;
}

// Parts, each with a file of its own, which is read in pieces of any size.
struct Sources {
  void Add(Part part, ByteVector file) {
    part.file = files.size();
    parts.push_back(part);
    files.push_back(std::move(file));
  }
  ReadSome Reader(uint64_t most) const {
    return [this, most](uint32_t file, Extent extent) {
      EXPECT_TRUE(extent.FitsIn(files.at(file).size()));
      return CopyOf(ByteSpan(files[file]).subspan(extent.offset, std::min(extent.size, most)));
    };
  }

  std::vector<Part> parts;
  std::vector<ByteVector> files;
};

Sources RandomSources(ElementType target, uint64_t elements, std::mt19937_64& random) {
  Sources sources;
  for (uint64_t left = elements; left > 0; left -= sources.parts.back().count) {
    Part part{.offset = random() % 9, .count = static_cast<uint32_t>(random() % 3 == 0 ? left : 1 + random() % left)};
    part.type = target == ElementType::Byte ? target : static_cast<ElementType>(2 + random() % 15);
    if (random() % 8 == 0) part.type = ElementType::Zero;
    part.order = {TraitsOf(part.type).block_elements};
    if (random() % 2 == 0) {
      part.order = {static_cast<uint32_t>(part.order.row * (1 + random() % 3)), static_cast<uint16_t>(1 + random() % 4),
                    static_cast<uint16_t>(1 + random() % 4)};
    }
    part.skip = random() % part.order.elements_per_group();
    sources.Add(part, AwkwardBlocks(part.type, part.extent().end(), random));
  }
  return sources;
}

Scaling RandomScaling(uint64_t elements, std::mt19937_64& random) {
  Scaling scaling;
  const auto from_1_to = [&](uint32_t most) { return static_cast<uint32_t>(1 + random() % most); };
  scaling.tiles = {from_1_to(300), from_1_to(200), from_1_to(5)};
  scaling.tiles.first_row = random() % scaling.tiles.height;
  scaling.tiles.first_column = random() % scaling.tiles.columns;
  scaling.scales.resize(scaling.CountFor(elements));
  std::ranges::generate(scaling.scales, [&] { return AwkwardFloat(random); });
  return scaling;
}

// As a program that uses the library may have left the processor.
class OddArithmetic {
 public:
  OddArithmetic() {
    std::fesetround(FE_UPWARD);
#ifdef __x86_64__
    constexpr unsigned kFlushesSubnormals = 0x8040;
    _mm_setcsr(_mm_getcsr() | kFlushesSubnormals);
#endif
  }
  ~OddArithmetic() { std::fesetenv(FE_DFL_ENV); }
};

TEST(Predictions, GiveBackAnyBytesOfAnyTypeFromAnySources) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 640; ++round) {
    const auto type = static_cast<ElementType>(1 + round % 16);
    const ElementTraits& traits = TraitsOf(type);
    const auto lead = static_cast<uint8_t>(random() % traits.block_bytes);
    const size_t size = lead + traits.block_bytes + random() % (round < 16 ? 400'000 : 5000);
    const ByteVector bytes = AwkwardBlocks(type, size, random);
    const uint64_t elements = traits.ElementsIn(size - lead);
    const Sources sources = RandomSources(type, elements, random);
    const Prediction prediction{type, lead, sources.parts};
    ASSERT_TRUE(prediction.IsValidFor(size));
    const Bytes stored = EncodePredicted(bytes, prediction, sources.Reader(1 + random() % 9000),
                                         {.scaling = RandomScaling(elements, random)});

    const ReadSome read = sources.Reader(1 + random() % 9000);
    const OddArithmetic odd;
    ASSERT_TRUE(DecodePredicted(stored.span(), size, prediction, read).value().text() == AsText(bytes)) << round;
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    EXPECT_FALSE(DecodePredicted(stored.span().first(stored.size() - 1), size, prediction, read)) << round;
    EXPECT_FALSE(DecodePredicted(Join({stored, Bytes("x")}).span(), size, prediction, read)) << round;
  }
}

TEST(Predictions, FindTheSameCodesOnEveryProcessor) {
  std::mt19937_64 random(3);
  for (int round = 0; round < 200; ++round) {
    std::vector<float> values(256), factors(16), bases(16);
    for (auto* floats : {&values, &factors, &bases})
      std::ranges::generate(*floats, [&] { return AwkwardFloat(random); });
    for (float& factor : factors) factor *= 4000;
    const int bits = 2 + round % 7;
    const GridValues grid{values.data(),   values.size(), round % 2 == 0 ? 16U : 32U, factors.data(), bases.data(),
                          1 << (bits - 1), bits};
    ByteVector best(512), portable(512);
    FindNearestCodes(grid, best.data(), &best[256]);
    FindNearestCodesPortably(grid, portable.data(), &portable[256]);
    ASSERT_EQ(best, portable) << round;
  }
}

TEST(Predictions, TakeRowsInTheOrderOfTheirDefinition) {
  ByteVector file(24);
  std::iota(file.begin(), file.end(), 0);
  Sources sources;
  sources.Add({.skip = 1, .count = 15, .order = {2, 2, 3}, .type = ElementType::Byte}, file);
  sources.Add({.count = 2}, {});
  ByteVector read(17);
  const ReadSome in_fives = sources.Reader(5);
  PartReader(sources.parts, in_fives).ReadBytes(read);
  EXPECT_EQ(read, (ByteVector{1, 6, 7, 2, 3, 8, 9, 4, 5, 10, 11, 12, 13, 18, 19, 0, 0}));
}

TEST(Predictions, RoundAsTheConversionsDo) {
  std::mt19937_64 random(2);
  const ByteVector wide = AwkwardBlocks(ElementType::F32, 400'000, random);
  Sources sources;
  sources.Add({.count = 100'000, .type = ElementType::F32}, wide);
  for (const auto& [type, narrow] : {std::pair(ElementType::F16, &ToHalf), {ElementType::BF16, &ToBFloat16}}) {
    ByteVector rounded(wide.size() / 2);
    for (size_t i = 0; i < wide.size() / 4; ++i) {
      const auto value = Load<float>(&wide[4 * i]);
      StoreAt<uint16_t>(&rounded[2 * i], std::isnan(value) ? 0 : narrow(value));
    }
    EXPECT_EQ(EncodePredicted(rounded, {type, 0, sources.parts}, sources.Reader(kMiB), {}).size(), 1);
  }
}

// scripts/emulate runs this on other processors.
TEST(Predictions, InTheFrozenPackGiveItsFiles) {
  const RuntimePtr runtime = Runtime::Start();
  const Pack pack =
      OpenPack(LocalFolder(Path(TENSORMOUNT_TESTS) / "pack/version2", *runtime), "predicted.tmpack", {}, *runtime);
  std::set<ElementType> types;
  for (const Chunk& chunk : pack.manifest().chunks) types.insert(chunk.type);
  EXPECT_EQ(types.size(), static_cast<size_t>(ElementType::MAX) + 1);
  for (const Manifest::File& file : pack.manifest().files)
    EXPECT_EQ(Sha256Of(*pack.files->Open(file.path)), file.sha256) << file.path;
}

}  // namespace
}  // namespace tensormount::pack
