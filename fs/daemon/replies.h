#pragma once

#include <fuse_lowlevel.h>

#include <set>

#include "base/mutex.h"
#include "source/source.h"

// What the read-only filesystem and the writable one do alike when they answer the kernel.
namespace tensormount {

// One writev, straight from the blocks.
void ReplyWithPieces(fuse_req_t request, Pieces pieces);

// Each cause is logged once, since the kernel retries a failed read page by page. Thread-safe.
class LoggedFailures {
 public:
  bool IsNew(const std::exception& failure);

 private:
  Mutex mutex_;
  std::set<std::string> causes_ GUARDED_BY(mutex_);
};

}  // namespace tensormount
