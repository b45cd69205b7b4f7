#pragma once

// The DiskCache implementation on LMDB.

#include <condition_variable>
#include <deque>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "base/bytes.h"
#include "base/file.h"
#include "base/mutex.h"
#include "cache/counters.h"
#include "disk_cache/cache_folder.h"
#include "disk_cache/writer_process.h"

namespace tensormount {

// A write-behind cache that never throws at its caller. After a lasting database error it logs one warning, and from
// then on every lookup misses. The database is opened on first use, so a model that needs no cache pays nothing.
// Thread-safe.
class LmdbCache final : public DiskCache {
 public:
  // Returns a function to use as CacheOptions::open_disk. A process may have only one LmdbCache at a time.
  static auto Opener(const Path& folder, uint64_t budget) {
    return [=](uint64_t queue_bytes, Counters& counters) {
      return std::make_unique<LmdbCache>(folder, budget, queue_bytes, counters);
    };
  }

  LmdbCache(Path folder, uint64_t budget, uint64_t queue_bytes, Counters& counters);
  ~LmdbCache() override;

  std::optional<Bytes> Get(Table table, const Key& key, Extent part) override;
  bool Prefetch(const Key& key) override;
  std::optional<Bytes> GetQueued(const Key& key) override;
  bool Contains(Table table, const Key& key) override;
  void Queue(Change change, bool wait) override;
  void Flush() override;

 private:
  // Calls `work` with the database. Returns false if the cache is disabled or `work` failed.
  bool WithDatabase(const auto& work);
  std::shared_ptr<const Database> CurrentDatabase();
  void GiveUp(const std::shared_ptr<const Database>& database, const std::exception& cause, bool discard);
  bool HasGivenUp();
  bool HasFullBatch() const REQUIRES(queue_mutex_) { return queued_bytes_ >= queue_limit_ / 4; }
  bool MayPause() const REQUIRES(queue_mutex_) { return waiters_ == 0 && urgent_ == 0; }
  void WaitUntil(const std::function<bool()>& is_done) REQUIRES(queue_mutex_);
  void WriteBehind(const std::stop_token& stop);
  std::vector<Change> Oldest(uint64_t max_bytes);
  // Writes or drops the oldest changes, and returns how many.
  size_t WriteBatch();
  void WarnIfDiskIsShort(const Database& database);

  const CacheFolder folder_;
  const uint64_t budget_;
  const uint64_t queue_limit_;
  Counters& counters_;

  // Only the `writer_` thread uses the next two members, so they need no lock.
  std::unique_ptr<WriterProcess> process_;
  bool has_warned_of_disk_ = false;

  Mutex database_mutex_;
  std::shared_ptr<const Database> database_ GUARDED_BY(database_mutex_);
  bool given_up_ GUARDED_BY(database_mutex_) = false;

  Mutex queue_mutex_;
  std::condition_variable_any queue_changed_;
  std::deque<Change> queue_ GUARDED_BY(queue_mutex_);  // A change stays here until it has been committed.
  uint64_t queued_bytes_ GUARDED_BY(queue_mutex_) = 0;
  int waiters_ GUARDED_BY(queue_mutex_) = 0;
  // The writer pauses between batches when the CPUs are busy, but not until it has written this many more changes.
  // Queue(change, /*wait=*/true) sets the number to the length of the queue.
  size_t urgent_ GUARDED_BY(queue_mutex_) = 0;
  std::jthread writer_;
};

}  // namespace tensormount
