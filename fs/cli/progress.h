#pragma once

// Reports how far a long command has come.

#include <atomic>
#include <string>
#include <thread>

namespace tensormount {

// Shows progress until it is destroyed. It does so only if standard error is a terminal, or if
// TENSORMOUNT_LOG=json+progress.
class Progress {
 public:
  // `done` and `total` are in bytes. If `total` is null, only the amount done is shown. For work that goes over each
  // byte several times, `done` counts every pass, and is divided by `passes` before it is compared with `total`.
  Progress(std::string verb, const std::atomic<uint64_t>& done, const std::atomic<uint64_t>* total = nullptr,
           unsigned passes = 1);

 private:
  std::jthread painter_;
};

}  // namespace tensormount
