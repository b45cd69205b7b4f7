#pragma once

#include <sys/uio.h>

#include <atomic>
#include <span>

#include "base/bytes.h"

namespace tensormount {

// A file that bypasses the page cache cannot have a shared mapping, unless kernel and daemon agreed on that when they
// connected. libfuse learnt to ask in 3.17, so this reads and amends the handshake itself. Thread-safe.
class DirectIo {
 public:
  enum class Wish { kOff, kWherePossible, kOn };  // The last warns where it is not possible.

  explicit DirectIo(Wish wish) : wish_(wish) {}

  // Only if it is wanted and mappings will still work.
  bool is_on() const { return is_on_; }

  // Each takes every message, and acts on the handshake alone.
  void SeeRequest(ByteSpan request);
  void AmendReply(std::span<const iovec> reply);

 private:
  const Wish wish_;
  std::atomic<bool> is_on_ = false;
  std::atomic<bool> owes_reply_ = false;
};

}  // namespace tensormount
