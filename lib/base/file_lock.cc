#include "base/file_lock.h"

#include <sys/file.h>

#include <cerrno>
#include <thread>

#include "base/error.h"

namespace tensormount {

LockResult PollForLock(int descriptor, std::chrono::milliseconds timeout, std::chrono::milliseconds interval) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return LockResult::kFailed;
    if (std::chrono::steady_clock::now() >= deadline) return LockResult::kTimedOut;
    std::this_thread::sleep_for(interval);
  }
  return LockResult::kLocked;
}

bool TryToLock(const File& file, std::chrono::milliseconds timeout) {
  const LockResult result = PollForLock(file.descriptor(), timeout, std::chrono::milliseconds(5));
  if (result == LockResult::kFailed) throw SystemError(file.name(), "lock it");
  return result == LockResult::kLocked;
}

}  // namespace tensormount
