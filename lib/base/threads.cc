#include "base/threads.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/kernel.h"

namespace tensormount {
namespace {

// Switches this background thread to SCHED_BATCH. The thread keeps its share of the CPU, but runs in long time slices,
// and any thread that wakes up can preempt it. A lower priority would be worse: a busy machine would starve this
// thread, and so stall any reader that needs this thread's output.
void LetWakingThreadsGoFirst() {
  if (sched_getscheduler(0) != SCHED_OTHER) return;
  const kernel::SchedulingAttributes attributes{
      .policy = SCHED_BATCH, .nice = getpriority(PRIO_PROCESS, 0), .slice_nanoseconds = 20'000'000};
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

sigset_t TerminationSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) sigaddset(&signals, signal);
  return signals;
}

std::jthread StartThread(std::function<void(const std::stop_token&)> work) {
  std::jthread thread = TryToStartThread(std::move(work));
  if (thread.joinable()) return thread;
  throw Error(kTemporary, "tensormount", "cannot start a thread", "raise the limit on processes (ulimit -u)");
}

std::jthread TryToStartThread(std::function<void(const std::stop_token&)> work) try {
  // A new thread inherits the signal mask, so block the signals before starting it. If the thread blocked them itself,
  // a signal could arrive before it had done so.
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
} catch (const std::system_error&) {
  return {};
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
    while (helpers.size() + 1 < std::min<size_t>(threads, count)) {
      helpers.push_back(TryToStartThread(take_turns));
      if (!helpers.back().joinable()) break;
    }
    take_turns({});
  }
  if (failure) std::rethrow_exception(failure);
}

// Each call of `work` returns a step, and the steps must run in index order. If a step cannot run yet, its thread does
// not wait: the thread leaves the step in `ready` and takes the next index. Whichever thread finishes step N also runs
// step N + 1, if that step is in `ready`.
void ParallelInOrder(size_t count, unsigned threads, const std::function<OrderedStep(size_t)>& work) {
  const size_t max_begun = threads + 4;
  std::mutex mutex;
  std::condition_variable advanced;
  std::map<size_t, OrderedStep> ready;
  size_t turn = 0;
  // The lowest index that has thrown. Lower indexes still run, so that timing cannot change which error is reported.
  size_t first_failed = count;
  const auto unlocked = [](std::unique_lock<std::mutex>& lock, const auto& action) {
    lock.unlock();
    action();
    lock.lock();
  };
  ParallelFor(count, threads, [&](size_t index) {
    try {
      std::unique_lock lock(mutex);
      advanced.wait(lock, [&] { return index < turn + max_begun || index > first_failed; });
      if (index > first_failed) return;
      OrderedStep step;
      unlocked(lock, [&] { step = work(index); });
      ready.emplace(index, std::move(step));
      while (ready.contains(turn)) {
        step = std::move(ready.extract(turn).mapped());
        unlocked(lock, [&] {
          const OrderedStep due = std::exchange(step, nullptr);  // Moved, so that it is destroyed without the lock.
          due();
        });
        ++turn;
        advanced.notify_all();
      }
    } catch (...) {
      const std::lock_guard lock(mutex);
      first_failed = std::min(first_failed, index);
      advanced.notify_all();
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

void BackgroundPool::Submit(Task task) {
  constexpr size_t kMaxWaiting = 1024;
  {
    const Lock lock(mutex_);
    if (closed_) return;
    if (threads_.size() < max_threads_) {
      std::jthread thread = TryToStartThread([this](const auto& stop) { Work(stop); });
      if (thread.joinable()) threads_.push_back(std::move(thread));
    }
    if (threads_.empty()) return;
    if (tasks_.size() == kMaxWaiting) tasks_.pop_front();
    tasks_.push_back(std::move(task));
  }
  arrived_.notify_one();
}

void BackgroundPool::Work(const std::stop_token& stop) {
  LetWakingThreadsGoFirst();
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
