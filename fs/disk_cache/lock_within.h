#pragma once

#include <sys/file.h>

#include <cerrno>
#include <chrono>
#include <thread>

namespace tensormount {

// An exclusive flock, with a bound on the wait so that a stopped process cannot hold up a mount. False if it ran out.
inline bool LockWithin(int descriptor, std::chrono::seconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

}  // namespace tensormount
