#pragma once

// Takes an exclusive flock without blocking for ever.

#include <chrono>

#include "base/file.h"

namespace tensormount {

enum class LockResult {
  kLocked,
  kTimedOut,  // The lock is still held through another descriptor.
  kFailed,    // flock failed, as it does on a filesystem that has no locks. errno has the reason.
};

// Tries to lock `descriptor` at least once, and then every `interval` until `timeout` has passed.
LockResult PollForLock(int descriptor, std::chrono::milliseconds timeout, std::chrono::milliseconds interval);

// Like PollForLock, for callers that must not continue without the lock. Returns false on a timeout, and throws if
// flock fails.
bool TryToLock(const File& file, std::chrono::milliseconds timeout);

}  // namespace tensormount
