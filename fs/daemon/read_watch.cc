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
bool HasLostInterest(pid_t reader) {
  if (reader == 0) return false;                            // It is in a PID namespace that we cannot see.
  if (kill(reader, 0) != 0 && errno == ESRCH) return true;  // Its readahead outlives it.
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
  const Lock lock(watch.mutex_);
  watch.turn_freed_.wait(watch.mutex_, [&]() REQUIRES(watch.mutex_) { return watch.free_turns_ > 0; });
  --watch.free_turns_;
  read_ = watch.reads_.insert(watch.reads_.end(), {reader});
  if (std::exchange(watch.is_asleep_, false)) watch.woken_.notify_one();
}

ReadWatch::Ticket::~Ticket() {
  const Lock lock(watch_.mutex_);
  if (read_->rounds < kRoundsWithTurn) watch_.FreeTurn();
  watch_.reads_.erase(read_);
}

ReadWatch::ReadWatch(unsigned turns, std::stop_token shutdown)
    : shutdown_(std::move(shutdown)),
      free_turns_(turns),
      patrol_(StartThread([this](const std::stop_token& stop) { Patrol(stop); })) {}

void ReadWatch::FreeTurn() {
  ++free_turns_;
  turn_freed_.notify_one();
}

void ReadWatch::Patrol(const std::stop_token& stop) {
  const Lock lock(mutex_);
  while (!stop.stop_requested()) {
    is_asleep_ = reads_.empty();
    woken_.wait(mutex_, stop, [&]() REQUIRES(mutex_) { return !is_asleep_; });
    woken_.wait_for(mutex_, stop, kRound, [] { return false; });
    for (Read& read : reads_) {
      if (++read.rounds == kRoundsWithTurn) FreeTurn();
      if (shutdown_.stop_requested() || (read.rounds >= kRoundsWithTurn && HasLostInterest(read.reader))) {
        read.stop.request_stop();
      }
    }
  }
}

}  // namespace tensormount
