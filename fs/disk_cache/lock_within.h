#pragma once

// An flock with a timeout.

#include <chrono>

#include "base/file_lock.h"

namespace tensormount {

// Takes an exclusive flock, and returns false if `timeout` runs out first. The timeout keeps a suspended process from
// blocking a mount. On a filesystem without flock it returns true, so that the cache still works there: LMDB's own lock
// keeps writers apart.
inline bool LockWithin(int descriptor, std::chrono::seconds timeout) {
  return PollForLock(descriptor, timeout, std::chrono::milliseconds(1)) != LockResult::kTimedOut;
}

}  // namespace tensormount
