#pragma once

// Threads, parallel loops and a background pool.

#include <condition_variable>
#include <csignal>
#include <deque>
#include <functional>
#include <stop_token>
#include <thread>
#include <vector>

#include "base/mutex.h"

namespace tensormount {

sigset_t TerminationSignals();

// Starts a thread with the termination signals blocked. They then go to the main thread, where libfuse expects them.
std::jthread StartThread(std::function<void(const std::stop_token&)> work);
// Like StartThread, for a thread that the caller can do without. If the system's limit on threads has been reached, it
// does not throw, but returns an empty (not joinable) jthread.
std::jthread TryToStartThread(std::function<void(const std::stop_token&)> work);

// Calls work(0) to work(count - 1) on up to `threads` threads. Once a call throws, no more calls start. If several
// calls have thrown, the exception from the lowest index is rethrown.
void ParallelFor(size_t count, unsigned threads, const std::function<void(size_t)>& work);

// Like ParallelFor, but each call of `work` returns a function that finishes its job. The returned functions run one at
// a time, in index order.
using OrderedStep = std::function<void()>;
void ParallelInOrder(size_t count, unsigned threads, const std::function<OrderedStep(size_t)>& work);

// Runs work that nobody waits for. Threads start when first needed.
class BackgroundPool {
 public:
  using Task = std::function<void(const std::stop_token&)>;  // Must not throw.

  explicit BackgroundPool(unsigned threads) : max_threads_(threads) {}
  ~BackgroundPool() { Close(); }

  // Queues `task`. Drops the oldest waiting task if the queue is full, and drops `task` if no thread can be started.
  void Submit(Task task);
  // Asks running tasks to stop and waits for them. Drops the waiting tasks, and any that are submitted later.
  void Close();

 private:
  void Work(const std::stop_token& stop);

  const unsigned max_threads_;
  Mutex mutex_;
  std::condition_variable_any arrived_;
  std::deque<Task> tasks_ GUARDED_BY(mutex_);
  bool closed_ GUARDED_BY(mutex_) = false;
  std::vector<std::jthread> threads_ GUARDED_BY(mutex_);
};

}  // namespace tensormount
