#include "base/processors.h"

#include <sched.h>
#include <unistd.h>

#include <fstream>
#include <sstream>
#include <thread>

#include "base/text.h"

namespace tensormount {
namespace {

std::optional<cpu_set_t> AllowedCores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? std::optional(allowed) : std::nullopt;
}

// The process's cgroup and its ancestors, any of which may have a quota.
std::vector<Path> ControlGroups(const Path& root) {
  std::vector<Path> groups;
  std::ifstream table(root / "proc/self/cgroup");
  for (std::string line; std::getline(table, line);) {
    if (!line.starts_with("0::/")) continue;
    groups = {root / "sys/fs/cgroup"};
    for (const Path& step : Path(line.substr(4))) groups.push_back(groups.back() / step);
  }
  return groups;
}

}  // namespace

unsigned CoreCount() {
  static const uint64_t kQuota = [] {
    uint64_t cores = UINT32_MAX;
    for (const Path& group : ControlGroups("/")) {
      uint64_t time = 0;
      uint64_t period = 0;
      if (std::ifstream(group / "cpu.max") >> time >> period && period > 0)
        cores = std::min(cores, DivideUp(time, period));
    }
    return cores;
  }();
  const std::optional<cpu_set_t> allowed = AllowedCores();
  return std::max<uint64_t>(
      1, std::min<uint64_t>(kQuota, allowed ? CPU_COUNT(&*allowed) : std::thread::hardware_concurrency()));
}

ProcessorLoad::ProcessorLoad(Path root) : root_(std::move(root)) {}

// Measures the average load since the previous sample. The kernel counts idle time in 10 ms ticks, which is too coarse
// for short intervals, so a call within 50 ms of that sample repeats the previous answer. An average over five seconds
// or more says nothing about the current load, so in that case the answer is false.
bool ProcessorLoad::IsBusy(std::chrono::steady_clock::time_point now) {
  const double seconds = std::chrono::duration<double>(now - taken_).count();
  if (seconds < 0.05) return is_busy_;
  const Sample before = std::exchange(last_, Take());
  const double idle_cores =
      static_cast<double>(last_.idle_ticks - before.idle_ticks) / static_cast<double>(sysconf(_SC_CLK_TCK)) / seconds;
  is_busy_ = seconds < 5 && last_.idle_ticks > 0 && (idle_cores < 0.5 || last_.throttlings > before.throttlings);
  taken_ = now;
  return is_busy_;
}

ProcessorLoad::Sample ProcessorLoad::Take() const {
  Sample sample;
  const std::optional<cpu_set_t> allowed = AllowedCores();
  std::ifstream times(root_ / "proc/stat");
  for (std::string line; std::getline(times, line) && line.starts_with("cpu");) {
    std::string name;
    std::array<uint64_t, 5> ticks{};  // user, nice, system, idle and iowait.
    std::istringstream(line) >> name >> ticks[0] >> ticks[1] >> ticks[2] >> ticks[3] >> ticks[4];
    const std::optional<uint64_t> core = ParseWhole(name.substr(3));
    if (core && (!allowed || CPU_ISSET(*core, &*allowed))) sample.idle_ticks += ticks[3] + ticks[4];
  }
  for (const Path& group : ControlGroups(root_)) {
    std::ifstream statistics(group / "cpu.stat");
    uint64_t count = 0;
    for (std::string name; statistics >> name >> count;) sample.throttlings += name == "nr_throttled" ? count : 0;
  }
  return sample;
}

}  // namespace tensormount
