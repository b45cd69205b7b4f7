#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

namespace tensormount {

// Cancels a slow read once its reader has been told to stop, so that Ctrl-C frees it. FUSE's own interrupts will not
// do: they never come for readahead, and do come for harmless signals, where an error would be SIGBUS under mmap.
class ReadWatch {
 private:
  struct Read {
    pid_t reader;
    std::stop_source stop;
    bool is_slow = false;
  };

 public:
  // Watches one read for as long as it exists.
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
  explicit ReadWatch(std::stop_token shutdown);

 private:
  void Patrol(const std::stop_token& stop);

  const std::stop_token shutdown_;
  std::mutex mutex_;
  std::condition_variable_any woken_;
  std::list<Read> reads_;
  bool is_asleep_ = false;
  std::jthread patrol_;
};

}  // namespace tensormount
