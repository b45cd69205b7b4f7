#pragma once

// Detects writes to open files.

#include <optional>
#include <set>

#include "base/file.h"
#include "base/mutex.h"

namespace tensormount {

// Learns from inotify which files have been written to. Thread-safe.
class WriteWatch {
 public:
  // Starts watching `file`, and returns a number to pass to WasWritten. Returns nullopt if the system's inotify limits
  // are exhausted, or if the file is on a network or FUSE filesystem, where inotify can miss writes.
  std::optional<int> Add(const File& file);
  bool WasWritten(int number);

 private:
  Mutex mutex_;
  std::optional<File> events_ GUARDED_BY(mutex_);
  std::set<int> written_ GUARDED_BY(mutex_);
  bool has_lost_events_ GUARDED_BY(mutex_) = false;
};

}  // namespace tensormount
