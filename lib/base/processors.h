#pragma once

// How many cores this process may use, and how busy they are.

#include <chrono>

#include "base/file.h"

namespace tensormount {

// The number of cores that this process can use, given its CPU affinity and its cgroup's CPU quota.
unsigned CoreCount();

// Tells whether the cores available to this process have recently been almost fully used. Not thread-safe.
class ProcessorLoad {
 public:
  // `root` is the directory that contains proc/ and sys/.
  explicit ProcessorLoad(Path root = "/");

  bool IsBusy(std::chrono::steady_clock::time_point now = std::chrono::steady_clock::now());

 private:
  struct Sample {
    uint64_t idle_ticks = 0;
    uint64_t throttlings = 0;
  };
  Sample Take() const;

  Path root_;
  std::chrono::steady_clock::time_point taken_;
  Sample last_;
  bool is_busy_ = false;
};

}  // namespace tensormount
