#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "base/bytes.h"
#include "base/file.h"
#include "cache/cache_folder.h"
#include "cache/counters.h"
#include "cache/writer_process.h"

namespace tensormount {

// The Store, made unable to fail and written behind the reader. Whatever goes wrong with it is one warning and then
// misses. It is opened at first use, so a model that needs no cache pays nothing. Thread-safe.
class DiskTier {
 public:
  DiskTier(Path folder, uint64_t budget, uint64_t queue_bytes, Counters& counters);
  // Saves what is still queued.
  ~DiskTier();

  // What `part` covers of the value.
  std::optional<Bytes> Get(Shelf shelf, const Key& key, Extent part = {0, kMaxSize});
  // Has the kernel bring a block in from the disk. False if there is none.
  bool Prefetch(const Key& key);
  // A value still on its way to the store. It searches the queue, so it is for what is costly to make again.
  std::optional<Bytes> GetQueued(const Key& key);
  bool Contains(Shelf shelf, const Key& key);
  // If the queue is full, waits for room or drops the change.
  void Queue(Change change, bool wait);
  void Flush();

 private:
  // Calls `work` with the store. False if there is none or it failed.
  bool WithStore(const auto& work);
  std::shared_ptr<const Store> CurrentStore();
  void GiveUp(const std::shared_ptr<const Store>& store, const std::exception& cause, bool discard);
  bool HasGivenUp();
  bool HasGathered() const { return queued_bytes_ >= queue_limit_ / 4; }
  bool MayRest() const { return waiters_ == 0 && urgent_ == 0; }
  void WaitUntil(std::unique_lock<std::mutex>& lock, const auto& is_done);
  void WriteBehind(const std::stop_token& stop);
  std::vector<Change> Oldest(uint64_t weight_limit);
  // Writes or drops the oldest changes, and returns how many.
  size_t WriteBatch();

  const CacheFolder folder_;
  const uint64_t budget_;
  const uint64_t queue_limit_;
  Counters& counters_;

  std::unique_ptr<WriterProcess> process_;  // Only `writer_` uses it.

  std::mutex store_mutex_;
  std::shared_ptr<const Store> store_;
  bool given_up_ = false;

  std::mutex queue_mutex_;
  std::condition_variable_any queue_changed_;
  std::deque<Change> queue_;  // A change stays here until it has been committed.
  uint64_t queued_bytes_ = 0;
  int waiters_ = 0;
  size_t urgent_ = 0;  // The queue's length up to its last change that may not be dropped.
  std::jthread writer_;
};

}  // namespace tensormount
