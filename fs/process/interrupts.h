#pragma once

// Turns termination signals into an orderly cancellation.

#include <array>
#include <csignal>
#include <stop_token>
#include <thread>

namespace tensormount {

// The process-wide stop source. Requesting a stop cancels all of the process's reads and waits.
std::stop_source& ProcessStop();

// While an instance exists, SIGINT, SIGTERM and SIGHUP request a stop on ProcessStop, so that work unwinds and cleans
// up. The same signal a second time ends the process. Only one instance may exist at a time.
class Interrupts {
 public:
  // `in_handler` runs inside the signal handler.
  explicit Interrupts(void (*in_handler)() = nullptr);
  ~Interrupts();
  Interrupts(const Interrupts&) = delete;
  Interrupts& operator=(const Interrupts&) = delete;

  // Kills the process with the signal that was caught, so that a calling shell sees the interrupt and stops too.
  [[noreturn]] static void Reraise();

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP};

  std::array<struct sigaction, kSignals.size()> earlier_{};
  // request_stop is not async-signal-safe, so this thread calls it on behalf of the signal handler.
  std::jthread relay_;
};

}  // namespace tensormount
