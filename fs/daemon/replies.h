#pragma once

// Helpers for answering the kernel, shared by the read-only and the writable filesystem.

#include <fuse_lowlevel.h>

#include <set>

#include "base/mutex.h"
#include "source/source.h"

namespace tensormount {

// Replies to a read with a single writev, directly from the decoded blocks.
void ReplyWithPieces(fuse_req_t request, Pieces pieces);

// Remembers error messages, so that each is logged only once. The kernel retries a failed read page by page, which
// would otherwise repeat the message many times. Thread-safe.
class LoggedFailures {
 public:
  bool IsNew(const std::exception& failure);

 private:
  Mutex mutex_;
  std::set<std::string> causes_ GUARDED_BY(mutex_);
};

}  // namespace tensormount
