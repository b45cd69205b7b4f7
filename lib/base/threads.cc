#include "base/threads.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>

namespace tensormount {

sigset_t TerminationSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) sigaddset(&signals, signal);
  return signals;
}

std::jthread StartThread(std::function<void(const std::stop_token&)> work) {
  // A new thread inherits the mask, so it is never open to these signals.
  struct BlockedSignals {
    BlockedSignals() {
      const sigset_t signals = TerminationSignals();
      pthread_sigmask(SIG_BLOCK, &signals, &before);
    }
    ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  };
  const BlockedSignals blocked;
  return std::jthread(std::move(work));
}

void ParallelFor(size_t count, unsigned threads, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  size_t first_failed = count;
  std::exception_ptr failure;
  const auto take_turns = [&](const std::stop_token&) {
    for (size_t index = next++; index < count; index = next++) {
      try {
        work(index);
      } catch (...) {
        next = count;
        const std::lock_guard lock(mutex);
        if (index < first_failed) failure = std::current_exception();
        first_failed = std::min(first_failed, index);
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    while (helpers.size() + 1 < std::min<size_t>(threads, count)) helpers.push_back(StartThread(take_turns));
    take_turns({});
  }
  if (failure) std::rethrow_exception(failure);
}

void ParallelInOrder(size_t count, unsigned threads, const std::function<OrderedStep(size_t)>& work) {
  std::mutex mutex;
  std::condition_variable advanced;
  size_t turn = 0;
  bool failed = false;
  const auto announce = [&](auto change) {
    const std::lock_guard lock(mutex);
    change();
    advanced.notify_all();
  };
  ParallelFor(count, threads, [&](size_t index) {
    try {
      const OrderedStep step = work(index);
      {
        std::unique_lock lock(mutex);
        advanced.wait(lock, [&] { return turn == index || failed; });
        if (failed) return;
      }
      step();
      announce([&] { ++turn; });
    } catch (...) {
      announce([&] { failed = true; });
      throw;
    }
  });
}

void BackgroundPool::Close() {
  std::deque<Task> dropped;
  std::vector<std::jthread> threads;
  const Lock lock(mutex_);
  dropped.swap(tasks_);
  threads.swap(threads_);
  closed_ = true;
  for (std::jthread& thread : threads) thread.request_stop();
}

void BackgroundPool::Offer(Task task) {
  constexpr size_t kMostWaiting = 1024;
  {
    const Lock lock(mutex_);
    if (closed_) return;
    if (tasks_.size() == kMostWaiting) tasks_.pop_front();
    tasks_.push_back(std::move(task));
    if (threads_.size() < most_threads_) threads_.push_back(StartThread([this](const auto& stop) { Work(stop); }));
  }
  arrived_.notify_one();
}

void BackgroundPool::Work(const std::stop_token& stop) {
  for (;;) {
    Task task;
    {
      const Lock lock(mutex_);
      arrived_.wait(mutex_, stop, [&]() REQUIRES(mutex_) { return !tasks_.empty(); });
      if (stop.stop_requested()) return;
      task = std::move(tasks_.front());
      tasks_.pop_front();
    }
    task(stop);
  }
}

}  // namespace tensormount
