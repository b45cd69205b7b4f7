#pragma once

#include <chrono>

#include "base/file.h"

// This process's share of the machine: the cores that it may run on, and its control group's quota of time.
namespace tensormount {

unsigned CoreCount();

// Whether that share has been all but used up lately. For one thread.
class ProcessorLoad {
 public:
  // `root` is what /proc and /sys are under.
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
