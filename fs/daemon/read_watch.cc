#include "daemon/read_watch.h"

#include <csignal>
#include <fstream>
#include <string>
#include <utility>

#include "base/threads.h"

namespace tensormount {
namespace {

constexpr std::chrono::milliseconds kRound(100);

// The kernel turns any fatal signal into a pending SIGKILL. The others are for programs that handle them.
bool IsToldToStop(pid_t reader) {
  constexpr uint64_t kStopSignals = 1U << (SIGKILL - 1) | 1U << (SIGINT - 1) | 1U << (SIGTERM - 1);
  std::ifstream status("/proc/" + std::to_string(reader) + "/status");
  uint64_t pending = 0;
  for (std::string line; std::getline(status, line);) {
    const auto mask = [&] { return std::stoull(line.substr(7), nullptr, 16); };
    if (line.starts_with("SigPnd:") || line.starts_with("ShdPnd:")) pending |= mask();
    if (line.starts_with("SigBlk:")) pending &= ~mask();
  }
  return (pending & kStopSignals) != 0;
}

}  // namespace

ReadWatch::Ticket::Ticket(ReadWatch& watch, pid_t reader) : watch_(watch) {
  const std::lock_guard lock(watch.mutex_);
  read_ = watch.reads_.insert(watch.reads_.end(), {reader});
  if (std::exchange(watch.is_asleep_, false)) watch.woken_.notify_one();
}

ReadWatch::Ticket::~Ticket() {
  const std::lock_guard lock(watch_.mutex_);
  watch_.reads_.erase(read_);
}

ReadWatch::ReadWatch(std::stop_token shutdown)
    : shutdown_(std::move(shutdown)), patrol_(StartThread([this](const std::stop_token& stop) { Patrol(stop); })) {}

void ReadWatch::Patrol(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    is_asleep_ = reads_.empty();
    woken_.wait(lock, stop, [&] { return !is_asleep_; });
    woken_.wait_for(lock, stop, kRound, [] { return false; });
    for (Read& read : reads_) {
      if (shutdown_.stop_requested() || (std::exchange(read.is_slow, true) && IsToldToStop(read.reader))) {
        read.stop.request_stop();
      }
    }
  }
}

}  // namespace tensormount
