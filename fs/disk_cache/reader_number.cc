#include "disk_cache/reader_number.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <random>

namespace tensormount::lmdb {
namespace {

thread_local pid_t pid_override = 0;

pid_t OwnReaderNumber() {
  constexpr pid_t kPastAllProcesses = 1 << 23;
  static const pid_t kNumber = kPastAllProcesses + static_cast<pid_t>(std::random_device()() >> 2);
  return kNumber;
}

}  // namespace

AsUniqueReader::AsUniqueReader() { pid_override = OwnReaderNumber(); }

AsUniqueReader::~AsUniqueReader() { pid_override = 0; }

}  // namespace tensormount::lmdb

// Overrides the C library's getpid for the whole program. See AsUniqueReader.
extern "C" [[gnu::visibility("default")]] pid_t getpid() noexcept {
  const pid_t shown = tensormount::lmdb::pid_override;
  return shown != 0 ? shown : static_cast<pid_t>(syscall(SYS_getpid));
}
