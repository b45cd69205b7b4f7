#pragma once

// Cancels a slow FUSE read when the reading program is killed or interrupted. Also limits concurrent reads.

#include <sys/types.h>

#include <condition_variable>
#include <list>
#include <thread>

#include "base/mutex.h"

namespace tensormount {

// Cancels a slow read once the reading process has been told to stop, so that Ctrl-C takes effect. This class polls
// /proc for pending signals, because FUSE's interrupt requests have two problems. First, the kernel never interrupts
// readahead. Second, the kernel sends interrupts for harmless signals too. If we failed a read for such a signal, a
// program that uses mmap would die of SIGBUS.
//
// This class also limits the number of concurrent reads, since each read holds blocks in memory. A read must first take
// one of a fixed number of slots, called turns. A slow read gives its turn back and continues without one. An
// unresponsive server therefore cannot tie up all the turns.
class ReadWatch {
 private:
  struct Read {
    pid_t reader;
    std::stop_source stop;
    unsigned rounds = 0;  // How many times PollReads has polled since the read began.
  };

 public:
  // Registers one read with the ReadWatch for the ticket's lifetime. The constructor blocks while too many other reads
  // are running.
  class Ticket {
   public:
    Ticket(ReadWatch& watch, pid_t reader);
    ~Ticket();
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;

    std::stop_token token() const { return read_->stop.get_token(); }

   private:
    ReadWatch& watch_;
    std::list<Read>::iterator read_;
  };

  // A stop request on `shutdown` cancels every read.
  ReadWatch(unsigned turns, std::stop_token shutdown);

 private:
  static constexpr unsigned kRoundsWithTurn = 2;

  void FreeTurn() REQUIRES(mutex_);
  void PollReads(const std::stop_token& stop);

  const std::stop_token shutdown_;
  Mutex mutex_;
  std::condition_variable_any woken_;
  std::condition_variable_any turn_freed_;
  std::list<Read> reads_ GUARDED_BY(mutex_);
  unsigned free_turns_ GUARDED_BY(mutex_);
  bool is_asleep_ GUARDED_BY(mutex_) = false;
  std::jthread poller_;
};

}  // namespace tensormount
