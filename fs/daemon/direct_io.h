#pragma once

// Negotiates FUSE direct I/O in a way that keeps shared mmap working.

#include <sys/uio.h>

#include <atomic>
#include <span>

#include "base/bytes.h"

namespace tensormount {

// A file that is opened for direct I/O bypasses the page cache. It then cannot have a shared mapping, unless the kernel
// and the daemon agreed on FUSE_DIRECT_IO_ALLOW_MMAP in the FUSE_INIT handshake. libfuse supports that flag only from
// version 3.17, so this class reads the FUSE_INIT request and patches libfuse's reply itself. Thread-safe.
class DirectIo {
 public:
  enum class Mode { kOff, kWherePossible, kOn };  // kOn logs a warning if the kernel lacks support.

  explicit DirectIo(Mode mode) : mode_(mode) {}

  // True if direct I/O was asked for and the kernel allows shared mappings with it.
  bool is_on() const { return is_on_; }

  // Call these with every request and every reply. They ignore all but the FUSE_INIT handshake.
  void InspectRequest(ByteSpan request);
  void AmendReply(std::span<const iovec> reply);

 private:
  const Mode mode_;
  std::atomic<bool> is_on_ = false;
  std::atomic<bool> owes_reply_ = false;
};

}  // namespace tensormount
