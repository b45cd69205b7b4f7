#pragma once

// Runs a function in a child process.

#include <sys/types.h>

#include <functional>

namespace tensormount {

// Runs `work` in a forked child. Threads do not survive a fork, so the caller must not have started any. The child
// exits with the value that `work` returns. If `work` throws Cancelled, the child exits with 0. After any other
// exception, the child logs the error and exits with 3.
pid_t StartChild(const std::function<int()>& work);

// Waits for the child, and returns whether it exited with 0.
bool AwaitSuccess(pid_t child);

}  // namespace tensormount
