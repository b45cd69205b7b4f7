#pragma once

#include <future>
#include <thread>

#include "base/file.h"

namespace tensormount {

// Syncs a large output while it is still being written, so that the last sync has little left to wait for.
class BackgroundSync {
 public:
  // These throw the failure of an earlier sync, which no later one would report.
  void NoteWritten(const File& file, Extent extent);
  void Finish();

 private:
  uint64_t unsynced_bytes_ = 0;
  std::future<void> outcome_;
  std::jthread thread_;
};

}  // namespace tensormount
