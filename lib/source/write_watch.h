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
  // Starts watching `file`, and returns a number for WasWritten. Returns nullopt at the system's inotify limits, and on
  // network and FUSE filesystems, where inotify can miss writes.
  std::optional<int> Add(const File& file);
  bool WasWritten(int number);

 private:
  Mutex mutex_;
  std::optional<File> events_ GUARDED_BY(mutex_);
  std::set<int> written_ GUARDED_BY(mutex_);
  bool has_lost_events_ GUARDED_BY(mutex_) = false;
};

}  // namespace tensormount
