#include "base/threads.h"

#include <atomic>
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

TEST(Threads, WorkGoesOnDuringASlowStepButOnlySoFar) {
  std::atomic<size_t> begun = 0;
  std::atomic<size_t> finished = 0;
  ParallelInOrder(100, 2, [&](size_t index) -> OrderedStep {
    EXPECT_LE(++begun, finished + 6);
    return [&, index] {
      while (index == 0 && begun < 6) std::this_thread::yield();
      ++finished;
    };
  });
  EXPECT_EQ(finished, 100);
}

TEST(Threads, AStepThatFailsIsTheLast) {
  size_t steps = 0;
  const auto work = [&](size_t index) -> OrderedStep {
    return [&, index] {
      if (++steps > 20) throw Error(kTemporary, "file", "step " + std::to_string(index), "remedy");
    };
  };
  EXPECT_THAT([&] { ParallelInOrder(500, 8, work); }, test::Fails("step 20;"));
  EXPECT_EQ(steps, 21);
}

TEST(Threads, StepsRunUpToTheFirstFailureAndNoFurther) {
  for (int round = 0; round < 100; ++round) {
    std::atomic<bool> has_failed = false;
    size_t steps = 0;
    const auto work = [&](size_t index) -> OrderedStep {
      if (index >= 5) {
        has_failed = true;
        throw Error(kTemporary, "file", "work " + std::to_string(index), "remedy");
      }
      while (!has_failed) std::this_thread::yield();
      return [&] { ++steps; };
    };
    ASSERT_THAT([&] { ParallelInOrder(500, 8, work); }, test::Fails("work 5;"));
    ASSERT_EQ(steps, 5);
  }
}

TEST(Threads, AFailureOfLaterWorkDoesNotHideThatOfAStep) {
  std::atomic<bool> has_failed = false;
  const auto work = [&](size_t index) -> OrderedStep {
    if (index == 1) {
      has_failed = true;
      throw Error(kTemporary, "file", "later work", "remedy");
    }
    while (!has_failed) std::this_thread::yield();
    std::this_thread::yield();
    return [] { throw Error(kMalformed, "file", "the first step", "remedy"); };
  };
  EXPECT_THAT([&] { ParallelInOrder(2, 2, work); }, test::Fails("the first step"));
}

}  // namespace
}  // namespace tensormount
