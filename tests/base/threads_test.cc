#include "base/threads.h"

#include <numeric>

#include "support/support.h"

namespace tensormount {
namespace {

TEST(Threads, OrderedStepsRunInOrder) {
  std::vector<size_t> seen;
  ParallelInOrder(500, 8, [&](size_t index) -> OrderedStep { return [&seen, index] { seen.push_back(index); }; });
  std::vector<size_t> expected(500);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(seen, expected);
}

TEST(Threads, NoStepRunsPastTheFirstFailure) {
  size_t steps = 0;
  const auto work = [&](size_t index) -> OrderedStep {
    if (index >= 20) throw Error(kTemporary, "file", "step " + std::to_string(index), "remedy");
    return [&] { ++steps; };
  };
  EXPECT_THAT([&] { ParallelInOrder(500, 8, work); }, test::Fails("step 20;"));
  EXPECT_LE(steps, 20);
}

}  // namespace
}  // namespace tensormount
