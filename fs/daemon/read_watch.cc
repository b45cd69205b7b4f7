#include "daemon/read_watch.h"

#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>
#include <string>
#include <utility>

#include "base/threads.h"

namespace tensormount {
namespace {

constexpr std::chrono::milliseconds kPollInterval(100);

uint64_t PendingSignals(const std::string& process_folder) {
  std::ifstream status(process_folder + "/status");
  uint64_t pending = 0;
  for (std::string line; std::getline(status, line);) {
    const auto mask = [&] { return std::stoull(line.substr(7), nullptr, 16); };
    if (line.starts_with("SigPnd:") || line.starts_with("ShdPnd:")) pending |= mask();
    if (line.starts_with("SigBlk:")) pending &= ~mask();
  }
  return pending;
}

// Whether the thread is blocked in read(2) or a similar call. Returns false if it is blocked in a page fault, or if we
// may not read its /proc entry.
bool WaitsInReadCall(const std::string& process_folder) {
  constexpr std::array<long, 5> kReadCalls = {SYS_read, SYS_pread64, SYS_readv, SYS_preadv, SYS_preadv2};
  long call = -1;
  return std::ifstream(process_folder + "/syscall") >> call && std::ranges::count(kReadCalls, call) > 0;
}

// Returns true if the reading thread has died, or if a pending signal is about to stop it. Two signals count.
//
// SIGKILL always counts. This covers every fatal signal, because the kernel turns each into a pending SIGKILL.
//
// SIGINT (Ctrl-C) counts if the program has a handler for it and is blocked in a read system call. That call can safely
// fail with EINTR. SIGINT does not count during a page fault, because a failed page fault raises SIGBUS.
//
// Other handled signals never count, because the program probably means to continue after them.
bool IsReaderStopping(pid_t reader) {
  if (reader == 0) return false;                            // The reader is in a PID namespace that we cannot see.
  if (kill(reader, 0) != 0 && errno == ESRCH) return true;  // The reader exited while its readahead was pending.
  const std::string process_folder = "/proc/" + std::to_string(reader);
  const auto is_pending = [pending = PendingSignals(process_folder)](int signal) {
    return (pending >> (signal - 1) & 1) != 0;
  };
  return is_pending(SIGKILL) || (is_pending(SIGINT) && WaitsInReadCall(process_folder));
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
      poller_(StartThread([this](const std::stop_token& stop) { PollReads(stop); })) {}

void ReadWatch::FreeTurn() {
  ++free_turns_;
  turn_freed_.notify_one();
}

void ReadWatch::PollReads(const std::stop_token& stop) {
  const Lock lock(mutex_);
  while (!stop.stop_requested()) {
    is_asleep_ = reads_.empty();
    woken_.wait(mutex_, stop, [&]() REQUIRES(mutex_) { return !is_asleep_; });
    woken_.wait_for(mutex_, stop, kPollInterval, [] { return false; });
    for (Read& read : reads_) {
      if (++read.rounds == kRoundsWithTurn) FreeTurn();
      if (shutdown_.stop_requested() || (read.rounds >= kRoundsWithTurn && IsReaderStopping(read.reader))) {
        read.stop.request_stop();
      }
    }
  }
}

}  // namespace tensormount
