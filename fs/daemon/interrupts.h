#pragma once

#include <array>
#include <csignal>
#include <stop_token>
#include <thread>

namespace tensormount {

// While it exists, SIGINT, SIGTERM and SIGHUP ask for a stop, so that work unwinds and cleans up. A second signal ends
// the process. One at a time.
class Interrupts {
 public:
  // `in_handler` runs inside the signal handler.
  explicit Interrupts(void (*in_handler)() = nullptr);
  ~Interrupts();
  Interrupts(const Interrupts&) = delete;
  Interrupts& operator=(const Interrupts&) = delete;

  std::stop_token token() const { return stop_.get_token(); }

  // Ends the process as the signal that was caught would have, so that a calling shell stops too.
  [[noreturn]] static void Reraise();

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP};

  std::stop_source stop_;
  std::array<struct sigaction, kSignals.size()> earlier_{};
  std::jthread relay_;  // A handler may not request a stop itself.
};

}  // namespace tensormount
