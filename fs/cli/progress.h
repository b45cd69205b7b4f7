#pragma once

#include <atomic>
#include <string>
#include <thread>

namespace tensormount {

// While it exists, shows how far work has come, if that takes a while and standard error is a terminal.
class Progress {
 public:
  // The counters are in bytes. Without a total, it shows only what is done.
  Progress(std::string verb, const std::atomic<uint64_t>& done, const std::atomic<uint64_t>* total = nullptr);

 private:
  std::jthread painter_;
};

}  // namespace tensormount
