#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <list>
#include <thread>

#include "base/mutex.h"

namespace tensormount {

// Cancels a slow read once its reader has been told to stop, so that Ctrl-C frees it. FUSE's own interrupts will not
// do: they never come for readahead, and do come for harmless signals, where an error would be SIGBUS under mmap.
//
// It also has reads take turns, since each holds blocks in memory. A slow one gives up its turn, so that those which
// wait for a silent server hold up no others.
class ReadWatch {
 private:
  struct Read {
    pid_t reader;
    std::stop_source stop;
    unsigned rounds = 0;  // Of the patrol, since it began.
  };

 public:
  // Waits for a turn, and watches one read for as long as it exists.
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

  // `shutdown` cancels them all.
  ReadWatch(unsigned turns, std::stop_token shutdown);

 private:
  static constexpr unsigned kRoundsWithTurn = 2;

  void FreeTurn() REQUIRES(mutex_);
  void Patrol(const std::stop_token& stop);

  const std::stop_token shutdown_;
  Mutex mutex_;
  std::condition_variable_any woken_;
  std::condition_variable_any turn_freed_;
  std::list<Read> reads_ GUARDED_BY(mutex_);
  unsigned free_turns_ GUARDED_BY(mutex_);
  bool is_asleep_ GUARDED_BY(mutex_) = false;
  std::jthread patrol_;
};

}  // namespace tensormount
