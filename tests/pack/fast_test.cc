#include "pack/codec/fast.h"

#include <numeric>
#include <random>

#include "base/hash.h"
#include "pack/codec/codec.h"
#include "pack/codec/zstd_frame.h"
#include "support/support.h"

namespace tensormount::pack {
namespace {

// Small values are the commonest.
std::string Skewed(size_t size, double spread, std::mt19937_64& random) {
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(std::geometric_distribution<int>(1 / (1 + spread))(random));
  return bytes;
}

Cascade AnyCode(std::mt19937_64& random) {
  Cascade code{static_cast<uint8_t>(random() % 8)};
  for (Cascade::Level& level : std::span(code.levels).first(random() % Cascade::kMaxLevels)) {
    level.bits = 1 << random() % 3;
    std::iota(level.values.begin(), level.values.end(), random() % 20);
  }
  return code;
}

// One bit at a time, as docs/pack-format.md has it.
std::string PlainlyCoded(const Cascade& code, std::string_view bytes) {
  std::string stored;
  const auto put = [&](const std::vector<uint8_t>& fields, size_t bits) {
    for (size_t bit = 0; bit < fields.size() * bits; ++bit) {
      if (bit % 8 == 0) stored += '\0';
      stored.back() = static_cast<char>(stored.back() | (fields[bit / bits] >> bit % bits & 1) << bit % 8);
    }
  };
  for (size_t at = 0; at < bytes.size(); at += 16384) {
    const auto shifted = [&](int bits) {
      std::vector<uint8_t> all;
      for (const uint8_t byte : AsBytes(bytes.substr(at, 16384))) all.push_back(byte >> bits);
      return all;
    };
    std::vector<uint8_t> symbols = shifted(code.low_bits);
    for (const Cascade::Level* level = code.levels.data(); level->bits != 8; ++level) {
      std::vector<uint8_t> fields;
      for (const uint8_t symbol : std::exchange(symbols, {})) {
        fields.push_back(std::find(level->values.data(), &level->values[level->escape()], symbol) -
                         level->values.data());
        if (fields.back() == level->escape()) symbols.push_back(symbol);
      }
      put(fields, level->bits);
    }
    put(symbols, 8);
    for (const int bits : {4, 2, 1}) {
      if ((code.low_bits & bits) != 0) put(shifted(code.low_bits % bits), bits);
    }
  }
  return stored;
}

TEST(Cascade, IsItsPlainDefinition) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 300; ++round) {
    const std::string bytes = Skewed(1 + random() % (uint64_t{2} << random() % 16), 1 << random() % 7, random);
    const Cascade code = AnyCode(random);
    const std::string expected = PlainlyCoded(code, bytes);
    std::vector<uint8_t> stored(expected.size());
    MutableByteSpan room = stored;
    ASSERT_TRUE(WriteCoded(code, AsBytes(bytes), room) && AsText(stored) == expected) << "round " << round;
    room = std::span(stored).subspan(1);
    EXPECT_FALSE(WriteCoded(code, AsBytes(bytes), room));

    std::vector<uint8_t> back(bytes.size());
    ByteSpan rest = AsBytes(expected);
    ASSERT_TRUE(ReadCoded(code, rest, back) && rest.empty() && AsText(back) == bytes) << "round " << round;
    rest = AsBytes(expected).first(expected.size() - 1);
    EXPECT_FALSE(ReadCoded(code, rest, back));
  }
}

TEST(Cascade, ComesCloseToHuffman) {
  std::mt19937_64 random(2);
  for (const double spread : {0.5, 2.0, 5.0, 12.0, 30.0}) {
    const std::string bytes = Skewed(100'000, spread, random);
    const Cascade code = ChooseCascade(AsBytes(bytes).first(8192)).code;
    std::vector<uint8_t> stored(bytes.size());
    const size_t huffman = Zstd(AsBytes(bytes), Effort::kEntropyOnly, stored);
    EXPECT_LT(PlainlyCoded(code, bytes).size(), huffman + bytes.size() / 50) << spread;
  }
}

TEST(Fast, AnyRunOfBlocksComesBack) {
  std::mt19937_64 random(3);
  for (int round = 0; round < 100; ++round) {
    const PlaneLayout layout{static_cast<uint8_t>(1 << random() % 4), random() % 2 == 0};
    const Bytes bytes(Skewed(layout.width * (1 + random() % (uint64_t{2} << random() % 17)),
                             0.01 + static_cast<double>(random() % 20), random));
    const Bytes stored = EncodeFast(bytes.span(), ChooseFast(bytes, layout), 2 * bytes.size() + 2000).value();
    const FastChunk chunk{[&](Extent part) { return stored.Part(part); }, stored.size(), bytes.size(), layout,
                          FastHash(bytes.span())};
    const uint64_t offset = random() % bytes.size();
    for (const Extent part : {Extent{0, bytes.size()}, Extent{offset, 1 + random() % (bytes.size() - offset)}}) {
      const Extent blocks = chunk.BlocksOver(part);
      std::vector<uint8_t> back(blocks.size);
      ASSERT_TRUE(chunk.Decode(blocks, back.data()) && AsText(back) == bytes.Part(blocks).text()) << "round " << round;
    }
  }
}

TEST(Fast, AValueThatTheSampleMissedIsNotLost) {
  std::mt19937_64 random(4);
  std::string bytes = Skewed(kMiB, 3, random);
  for (size_t at = 0; at < bytes.size(); at += 4) bytes[at] = 0;
  bytes[1000] = 1;
  const Encoded encoded = Encode(Bytes(bytes), &dtypes::kI32, Goal::kFast);
  EXPECT_TRUE(Decode(encoded.stored, encoded.encoding, bytes.size()).value().text() == bytes);
}

TEST(Fast, TheBlocksOfAnotherChunkFailTheirChecks) {
  std::mt19937_64 random(5);
  const Bytes bytes(Skewed(100'000, 3, random));
  const Encoded encoded = Encode(bytes, &dtypes::kU8, Goal::kFast);
  ASSERT_EQ(encoded.encoding.coding, Coding::Fast);
  EXPECT_TRUE(Decode(encoded.stored, encoded.encoding, bytes.size(), FastHash(bytes.span())));
  EXPECT_FALSE(Decode(encoded.stored, encoded.encoding, bytes.size(), FastHash(bytes.span()) + 1));
}

}  // namespace
}  // namespace tensormount::pack
