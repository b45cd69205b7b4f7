#include "pack/codec/difference.h"

#include <random>

#include "pack/codec/narrow.h"
#include "pack/codec/select.h"
#include "pack/codec/subtract.h"
#include "support/support.h"

namespace tensormount::pack {
namespace {

using Vector = std::vector<uint8_t>;
constexpr std::array<size_t, 7> kCounts = {1, 7, 31, 32, 33, 255, 9001};
constexpr std::array kTypes = {&dtypes::kF8E5M2, &dtypes::kF8E4M3, &dtypes::kBF16, &dtypes::kF16, &dtypes::kF32,
                               &dtypes::kF64,    &dtypes::kI8,     &dtypes::kU16,  &dtypes::kI32, &dtypes::kI64};

Vector RandomBytes(size_t size, std::mt19937_64& random, uint64_t below = 256) {
  Vector bytes(size);
  for (uint8_t& byte : bytes) byte = random() % below;
  return bytes;
}

TEST(Select, EveryFormGroupsAsAStableSortDoes) {
  std::mt19937_64 random(1);
  for (const SelectLoops* loops : {&ScalarLoops(), &BestLoops()}) {
    for (const size_t width : {1, 2, 4, 8}) {
      for (const size_t count : kCounts) {
        const Vector elements = RandomBytes(count * width, random);
        const Vector keys = RandomBytes(count, random, 1 + random() % kGroups);
        std::array<Vector, kGroups> expected;
        for (size_t at = 0; at < elements.size(); ++at) expected[keys[at / width]].push_back(elements[at]);

        std::array<Vector, kGroups> groups;
        GroupStarts starts{};
        for (size_t key = 0; key < kGroups; ++key) {
          groups[key].resize(expected[key].size() + kSlack);
          starts[key] = groups[key].data();
          EXPECT_EQ(loops->count_keys(keys.data(), count)[key] * width, expected[key].size());
        }
        loops->group(elements.data(), keys.data(), count, width, starts);
        for (Vector& group : groups) group.resize(group.size() - kSlack);
        ASSERT_EQ(groups, expected) << count << " of " << width;

        Vector sorted;
        Vector planes(elements.size() + kSlack);
        GroupedPlanes grouped{width, count};
        for (size_t key = 0; key < kGroups; ++key) {
          grouped.next[key] = &planes[sorted.size() / width];
          sorted.insert(sorted.end(), groups[key].begin(), groups[key].end());
        }
        Vector expected_planes(elements.size());
        for (size_t at = 0; at < elements.size(); ++at) {
          planes[at % width * count + at / width] = sorted[at];
          expected_planes[at % width * count + at / width] = elements[at];
        }
        Vector again(elements.size());
        loops->ungroup(grouped, keys.data(), count, again.data());
        EXPECT_EQ(again, expected_planes) << count << " of " << width;
      }
    }
  }
}

TEST(Select, EveryFormMasksWhatIsZero) {
  std::mt19937_64 random(2);
  for (const SelectLoops* loops : {&ScalarLoops(), &BestLoops()}) {
    for (const size_t count : kCounts) {
      const Vector bytes = RandomBytes(count, random, 3);
      Vector expected_bits(DivideUp(count, 8));
      for (size_t i = 0; i < count; ++i) expected_bits[i / 8] |= (bytes[i] != 0 ? 1 : 0) << i % 8;
      Vector expected = bytes;
      std::erase(expected, 0);

      Vector bits(expected_bits.size(), 0xFF);
      Vector kept(expected.size() + kSlack);
      EXPECT_EQ(loops->mask(bytes.data(), count, bits.data(), kept.data()), expected.size());
      EXPECT_EQ(loops->count_bits(bits.data(), bits.size()), expected.size());
      Vector again(count, 9);
      loops->unmask(bits.data(), kept.data(), count, again.data());
      kept.resize(expected.size());
      EXPECT_EQ(std::tie(bits, kept, again), std::tie(expected_bits, expected, bytes)) << count;
    }
  }
}

TEST(Select, EveryFormKeepsEscapesAndPutsThemBack) {
  std::mt19937_64 random(6);
  for (const SelectLoops* loops : {&ScalarLoops(), &BestLoops()}) {
    for (const uint8_t escape : {1, 3, 15}) {
      for (const size_t count : kCounts) {
        const Vector values = RandomBytes(16, random);
        Vector codes = RandomBytes(count, random, escape + 1);
        std::fill_n(codes.begin(), count / 3, escape);
        Vector bytes = RandomBytes(count, random);
        Vector expected;
        for (size_t i = 0; i < count; ++i) {
          if (codes[i] == escape) expected.push_back(bytes[i]);
          if (codes[i] != escape) bytes[i] = values[codes[i]];
        }

        Vector kept(expected.size() + kSlack);
        EXPECT_EQ(loops->keep(bytes.data(), codes.data(), count, escape, kept.data()), expected.size());
        loops->expand(codes.data(), count, values.data(), escape, kept.data(), codes.data());
        kept.resize(expected.size());
        EXPECT_EQ(std::tie(kept, codes), std::tie(expected, bytes)) << count;
      }
    }
  }
}

// One element at a time, as a count of the values that lie between the two.
uint64_t PlainStep(uint64_t element, uint64_t reference, Numbers numbers) {
  const int bits = 8 * numbers.width;
  const uint64_t sign = numbers.mantissa_bits == 0 ? 0 : uint64_t{1} << (bits - 1);
  const uint64_t magnitude = element & ~sign;
  const uint64_t place = ((element ^ reference) & sign) == 0 ? magnitude : -1 - magnitude;
  const int64_t steps = static_cast<int64_t>((place - (reference & ~sign)) << (64 - bits)) >> (64 - bits);
  return steps >= 0 ? 2 * static_cast<uint64_t>(steps) : 2 * ~static_cast<uint64_t>(steps) + 1;
}

TEST(Subtract, IsItsPlainDefinition) {
  std::mt19937_64 random(3);
  for (const DType* dtype : kTypes) {
    for (const size_t count : kCounts) {
      const size_t width = dtype->word_bytes();
      const Vector elements = RandomBytes(count * width, random);
      const Vector reference = RandomBytes(count * width, random);
      Numbers numbers = FitToElements(Numbers::Of(dtype, elements.size()), elements, reference);
      numbers.zero_bits = 0;
      Vector steps(elements.size());
      Vector keys(count);
      Subtract(elements, reference.data(), numbers, steps.data());
      const std::array<size_t, kGroups> counts = AssignGroups(reference, numbers, keys.data());
      for (size_t i = 0; i < count; ++i) {
        const auto at = [&](const Vector& all) {
          uint64_t number = 0;
          std::memcpy(&number, &all[i * width], width);
          return number;
        };
        ASSERT_EQ(at(steps), PlainStep(at(elements), at(reference), numbers)) << dtype->name;
        const auto exponent =
            static_cast<int64_t>(at(reference) << (65 - 8 * width) >> (65 - 8 * width) >> numbers.mantissa_bits);
        ASSERT_EQ(keys[i], numbers.mantissa_bits == 0 ? 0 : std::clamp<int64_t>(numbers.top_exponent - exponent, 0, 7));
      }
      for (size_t key = 0; key < kGroups; ++key) EXPECT_EQ(counts[key], std::ranges::count(keys, key));
      AddInPlace(steps, reference.data(), numbers);
      EXPECT_EQ(steps, elements) << dtype->name;
    }
  }
}

TEST(Difference, AnyBytesComeBack) {
  std::mt19937_64 random(4);
  for (int round = 0; round < 400; ++round) {
    const DType* dtype = kTypes[random() % kTypes.size()];
    Vector reference = RandomBytes(1 + random() % (uint64_t{2} << random() % 16), random, 1 + random() % 256);
    Vector bytes = reference;
    for (uint64_t changes = bytes.size() >> random() % 12; changes > 0; --changes)
      bytes[random() % bytes.size()] = random();
    if (round % 4 == 0) {  // As if widened from a shorter type.
      for (size_t at = 0; at < bytes.size(); at += dtype->word_bytes()) reference[at] = bytes[at] = 0;
    }
    for (const Goal goal : {Goal::kFast, Goal::kSmallest}) {
      const std::optional<Bytes> back =
          DecodeDifference(EncodeDifference(bytes, reference, dtype, goal).span(), reference);
      ASSERT_TRUE(back && std::ranges::equal(back->span(), bytes)) << "round " << round;
    }
  }
}

TEST(Narrow, HoldsAnySixtyThreeExponentsAndBothZeros) {
  std::mt19937_64 random(5);
  for (const int lowest : {0, 1, 2, 100, 193}) {
    std::vector<uint16_t> elements(4000, lowest << 7 | 5);
    for (size_t i = 0; i < 400; ++i) elements[random() % 4000] = (lowest + random() % 63) << 7 | (random() & 0x807F);
    std::ranges::copy(std::array{0, 0x8000, lowest << 7, (lowest + 62) << 7 | 0x7F}, elements.begin());
    const ByteSpan bytes(reinterpret_cast<const uint8_t*>(elements.data()), 2 * elements.size());
    const std::optional<Bytes> stored = EncodeNarrow(bytes);
    Vector back(bytes.size());
    ASSERT_TRUE(stored && DecodeNarrow(stored->span(), back) && std::ranges::equal(back, bytes)) << lowest;
    elements[9] = (lowest + 128) % 256 << 7 | 1;
    EXPECT_FALSE(EncodeNarrow(bytes)) << lowest;
  }
}

}  // namespace
}  // namespace tensormount::pack
