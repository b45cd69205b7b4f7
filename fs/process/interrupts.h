#pragma once

#include <array>
#include <csignal>
#include <stop_token>
#include <thread>

namespace tensormount {

// Once it is asked to stop, all that the process is reading or waiting for is cancelled.
std::stop_source& ProcessStop();

// While it exists, SIGINT, SIGTERM and SIGHUP ask for that stop, so that work unwinds and cleans up. A second signal
// ends the process. One at a time.
class Interrupts {
 public:
  // `in_handler` runs inside the signal handler.
  explicit Interrupts(void (*in_handler)() = nullptr);
  ~Interrupts();
  Interrupts(const Interrupts&) = delete;
  Interrupts& operator=(const Interrupts&) = delete;

  // Ends the process as the signal that was caught would have, so that a calling shell stops too.
  [[noreturn]] static void Reraise();

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP};

  std::array<struct sigaction, kSignals.size()> earlier_{};
  std::jthread relay_;  // A handler may not request a stop itself.
};

}  // namespace tensormount
