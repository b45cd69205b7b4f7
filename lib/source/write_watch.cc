#include "source/write_watch.h"

#include <sys/inotify.h>
#include <unistd.h>

#include <array>

#include "base/kernel.h"
#include "base/system.h"

namespace tensormount {
namespace {

constexpr uint32_t kWrites = IN_MODIFY | IN_CLOSE_WRITE;  // A write through a mapping shows only as IN_CLOSE_WRITE.

}  // namespace

std::optional<int> WriteWatch::Add(const File& file) {
  const uint32_t type = file.FilesystemType();
  if (IsNetworkFilesystem(type) || type == kernel::kFuseMagic) return std::nullopt;
  const Lock lock(mutex_);
  if (!events_) {
    const int descriptor = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (descriptor < 0) return std::nullopt;
    events_.emplace(descriptor, "inotify");
  }
  const std::string path = "/proc/self/fd/" + std::to_string(file.descriptor());
  const int number = inotify_add_watch(events_->descriptor(), path.c_str(), kWrites | IN_ONESHOT);
  return number < 0 ? std::nullopt : std::optional(number);
}

bool WriteWatch::WasWritten(int number) {
  // Events have a fixed size here: inotify appends a file name only when it is watching a directory.
  constexpr ssize_t kEventSize = sizeof(inotify_event);
  const Lock lock(mutex_);
  alignas(inotify_event) std::array<char, kEventSize> bytes{};
  while (read(events_->descriptor(), bytes.data(), bytes.size()) == kEventSize) {
    const auto& event = *reinterpret_cast<const inotify_event*>(bytes.data());
    has_lost_events_ |= (event.mask & IN_Q_OVERFLOW) != 0;
    if ((event.mask & kWrites) != 0) written_.insert(event.wd);
  }
  return has_lost_events_ || written_.contains(number);
}

}  // namespace tensormount
