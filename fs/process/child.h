#pragma once

#include <sys/types.h>

#include <functional>

namespace tensormount {

// Forks, so this process must have no threads yet. The child exits with what `work` returns, or logs what it throws
// and exits with 3.
pid_t StartChild(const std::function<int()>& work);

// Whether it exited with 0.
bool AwaitSuccess(pid_t child);

}  // namespace tensormount
