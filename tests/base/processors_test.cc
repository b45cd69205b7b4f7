#include "base/processors.h"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <sched.h>

#include <fstream>

#include "support/support.h"

namespace tensormount::test {
namespace {

using OurShare = WithFolder;

TEST_F(OurShare, IsBusyByItsOwnCoresAndQuota) {
  const Path group = folder() / "sys/fs/cgroup/jobs";
  std::filesystem::create_directories(group);
  std::filesystem::create_directories(folder() / "proc/self");
  std::ofstream(folder() / "proc/self/cgroup") << "0::/jobs/ours\n";
  ProcessorLoad load(folder());
  auto now = std::chrono::steady_clock::now();
  // Ticks so far, of one core that we may run on and of one that no machine here has.
  const auto is_busy_after_a_second = [&](int ours_idle, int others_idle, int throttlings) {
    std::ofstream(folder() / "proc/stat") << fmt::format("cpu  0 0 0 0 0\ncpu{} 0 0 0 {} 0\ncpu1023 0 0 0 {} 0\n",
                                                         sched_getcpu(), ours_idle, others_idle);
    std::ofstream(group / "cpu.stat") << "nr_periods 9\nnr_throttled " << throttlings << "\n";
    return load.IsBusy(now += std::chrono::seconds(1));
  };
  EXPECT_FALSE(is_busy_after_a_second(1, 1, 0));
  EXPECT_FALSE(is_busy_after_a_second(100, 1, 0));
  EXPECT_TRUE(is_busy_after_a_second(101, 100, 0));
  EXPECT_TRUE(is_busy_after_a_second(200, 200, 1));
  EXPECT_FALSE(is_busy_after_a_second(300, 200, 1));
}

}  // namespace
}  // namespace tensormount::test
