#include "output/background_sync.h"

#include <fcntl.h>

#include "base/threads.h"

namespace tensormount {

void BackgroundSync::NoteWritten(const File& file, Extent extent) {
  constexpr uint64_t kWorthSyncing = 16 * kMiB;
  // This starts writeback, but does not flush the drive's write cache.
  sync_file_range(file.descriptor(), static_cast<off_t>(extent.offset), static_cast<off_t>(extent.size),
                  SYNC_FILE_RANGE_WRITE);
  unsynced_bytes_ += extent.size;
  if (unsynced_bytes_ < kWorthSyncing) return;
  if (thread_.joinable() && outcome_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
  Finish();
  unsynced_bytes_ = 0;
  const auto own = std::make_shared<File>(fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0), file.name());
  if (own->descriptor() < 0) return;
  const auto sync = std::make_shared<std::packaged_task<void()>>([own] { own->Sync(); });
  outcome_ = sync->get_future();
  thread_ = TryToStartThread([sync](const std::stop_token&) { (*sync)(); });
}

void BackgroundSync::Finish() {
  if (!thread_.joinable()) return;
  thread_.join();
  outcome_.get();
}

}  // namespace tensormount
