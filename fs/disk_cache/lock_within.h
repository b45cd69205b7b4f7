#pragma once

// An flock with a timeout.

#include <chrono>

#include "base/file_lock.h"

namespace tensormount {

// Takes an exclusive flock. Returns false if `timeout` runs out first, so a suspended process that holds the lock
// cannot block us for ever. If the filesystem does not support flock, returns true without locking. The cache is still
// safe there, because LMDB's own lock allows only one writer at a time.
inline bool LockWithin(int descriptor, std::chrono::seconds timeout) {
  return PollForLock(descriptor, timeout, std::chrono::milliseconds(1)) != LockResult::kTimedOut;
}

}  // namespace tensormount
