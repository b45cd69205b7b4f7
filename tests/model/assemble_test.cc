#include "model/assemble.h"

#include <random>

#include "source/compose.h"
#include "support/support.h"

namespace tensormount {
namespace {

using Triple = std::array<uint64_t, 3>;
struct Cuboid {
  Triple start;
  Triple size;
};

// Cuts one box after another in two, so the result is seldom a grid.
std::vector<Cuboid> RandomCuboids(const Triple& shape, std::mt19937_64& random) {
  std::vector<Cuboid> all = {{{}, shape}};
  for (uint64_t cuts = random() % 8; cuts > 0; --cuts) {
    Cuboid& first = all[random() % all.size()];
    Cuboid second = first;
    const size_t axis = random() % 3;
    first.size[axis] = random() % (first.size[axis] + 1);
    second.start[axis] += first.size[axis];
    second.size[axis] -= first.size[axis];
    all.push_back(second);
  }
  std::ranges::shuffle(all, random);
  return all;
}

void ForEachElement(const Cuboid& box, const Triple& shape, const std::function<void(uint64_t)>& visit) {
  for (uint64_t i = box.start[0]; i < box.start[0] + box.size[0]; ++i) {
    for (uint64_t j = box.start[1]; j < box.start[1] + box.size[1]; ++j) {
      for (uint64_t k = box.start[2]; k < box.start[2] + box.size[2]; ++k) visit((i * shape[1] + j) * shape[2] + k);
    }
  }
}

Boxes BoxesOf(const std::vector<Cuboid>& cuboids) {
  Boxes boxes(3);
  for (const Cuboid& one : cuboids) boxes.Add(one.start, one.size);
  return boxes;
}

TEST(Assemble, AnyRangeIsThatOfTheWhole) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 500; ++round) {
    const Triple sides = {1 + random() % 6, 1 + random() % 6, 1 + random() % 6};
    const Shape shape(sides.begin(), sides.end());
    const uint32_t width = 1U << (random() % 4);
    const std::string whole = test::Noise(Product(shape).value() * width);
    const std::vector<Cuboid> cuboids = RandomCuboids(sides, random);
    std::vector<SourcePtr> parts;
    for (const Cuboid& box : cuboids) {
      std::string bytes;
      ForEachElement(box, sides, [&](uint64_t element) { bytes += whole.substr(element * width, width); });
      parts.push_back(Literal(bytes));
    }
    const Boxes boxes = BoxesOf(cuboids);
    const SourcePtr source = Assemble(shape, width, boxes, Arrangement::Of(shape, boxes), ContentsOf(parts));
    for (int read = 0; read < 20; ++read) {
      const uint64_t offset = random() % whole.size();
      const uint64_t size = random() % (whole.size() - offset + 1);
      ASSERT_EQ(source->Read({offset, size}).text(), whole.substr(offset, size)) << round;
    }
  }
}

TEST(Arrangement, IsExactOnlyIfEachElementIsInOneBox) {
  std::mt19937_64 random(2);
  const Triple sides = {4, 3, 4};
  int inexact = 0;
  for (int round = 0; round < 3000; ++round) {
    std::vector<Cuboid> cuboids = RandomCuboids(sides, random);
    Cuboid& moved = cuboids[random() % cuboids.size()];
    const size_t axis = random() % 3;
    moved.start[axis] = random() % (sides[axis] - moved.size[axis] + 1);
    std::vector<int> counts(48);
    for (const Cuboid& box : cuboids) ForEachElement(box, sides, [&](uint64_t element) { ++counts[element]; });
    const bool is_exact = std::ranges::count(counts, 1) == 48;
    inexact += is_exact ? 0 : 1;
    ASSERT_EQ(Arrangement::Of({4, 3, 4}, BoxesOf(cuboids)).fit == Arrangement::Fit::kExact, is_exact) << round;
  }
  EXPECT_GT(inexact, 200);
}

}  // namespace
}  // namespace tensormount
