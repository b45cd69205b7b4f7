#pragma once

// An flock with a timeout.

#include <sys/file.h>

#include <cerrno>
#include <chrono>
#include <thread>

namespace tensormount {

// Takes an exclusive flock, and returns false if `timeout` runs out first. The timeout keeps a suspended process from
// blocking a mount.
inline bool LockWithin(int descriptor, std::chrono::seconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

}  // namespace tensormount
