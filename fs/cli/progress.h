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
  // `done` and `total` are in bytes. If `total` is null, only the amount done is shown. If the work goes over each byte
  // `passes` times, `done` should count every pass. The display then shows `done` divided by `passes`.
  Progress(std::string verb, const std::atomic<uint64_t>& done, const std::atomic<uint64_t>* total = nullptr,
           unsigned passes = 1);

 private:
  std::jthread painter_;
};

}  // namespace tensormount
