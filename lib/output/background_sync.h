#pragma once

// Runs fsync on a background thread.

#include <future>
#include <thread>

#include "base/file.h"

namespace tensormount {

// Syncs a large output file while it is still being written, so that the final sync has little left to wait for.
class BackgroundSync {
 public:
  // Call NoteWritten after each write. It may start a background sync, and Finish waits for that sync. Both functions
  // throw if a background sync failed. The caller's final fsync would not see that error, because the kernel reports a
  // write error only once.
  void NoteWritten(const File& file, Extent extent);
  void Finish();

 private:
  uint64_t unsynced_bytes_ = 0;
  std::future<void> outcome_;
  std::jthread thread_;
};

}  // namespace tensormount
