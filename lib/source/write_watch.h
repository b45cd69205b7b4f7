#pragma once

#include <optional>
#include <set>

#include "base/file.h"
#include "base/mutex.h"

namespace tensormount {

// Learns from inotify which files have been written to. Thread-safe.
class WriteWatch {
 public:
  // A number for WasWritten. None past the system's limits, and where another machine or a daemon can write unseen.
  std::optional<int> Add(const File& file);
  bool WasWritten(int number);

 private:
  Mutex mutex_;
  std::optional<File> events_ GUARDED_BY(mutex_);
  std::set<int> written_ GUARDED_BY(mutex_);
  bool has_lost_events_ GUARDED_BY(mutex_) = false;
};

}  // namespace tensormount
