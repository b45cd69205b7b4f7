#include "process/limits.h"

#include <sys/resource.h>

#include <algorithm>

namespace tensormount {

void RaiseOpenFileLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

size_t DescriptorsForSources() {
  constexpr rlim_t kAlwaysLeft = 16;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::max(limit.rlim_cur / 4 * 3, kAlwaysLeft + 2) - kAlwaysLeft;
}

}  // namespace tensormount
