#include "disk_cache/reader_number.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <random>

namespace tensormount::lmdb {
namespace {

thread_local pid_t shown_number = 0;

pid_t OwnReaderNumber() {
  constexpr pid_t kPastAllProcesses = 1 << 23;
  static const pid_t kNumber = kPastAllProcesses + static_cast<pid_t>(std::random_device()() >> 2);
  return kNumber;
}

}  // namespace

AsUniqueReader::AsUniqueReader() { shown_number = OwnReaderNumber(); }

AsUniqueReader::~AsUniqueReader() { shown_number = 0; }

}  // namespace tensormount::lmdb

// It takes the place of the C library's, for the whole program.
extern "C" [[gnu::visibility("default")]] pid_t getpid() noexcept {
  const pid_t shown = tensormount::lmdb::shown_number;
  return shown != 0 ? shown : static_cast<pid_t>(syscall(SYS_getpid));
}
