#pragma once

// Reports how far a long command has come.

#include <atomic>
#include <string>
#include <thread>

namespace tensormount {

// Shows progress for as long as it exists, if standard error is a terminal or TENSORMOUNT_LOG is json+progress.
class Progress {
 public:
  // The counters are in bytes. Without a total, it shows only what is done. Work that goes over each byte several
  // times counts all its `passes` in `done`, but not in `total`.
  Progress(std::string verb, const std::atomic<uint64_t>& done, const std::atomic<uint64_t>* total = nullptr,
           unsigned passes = 1);

 private:
  std::jthread painter_;
};

}  // namespace tensormount
