#include "disk_cache/lmdb_cache.h"

#include <fmt/core.h>

#include <chrono>

#include "base/processors.h"
#include "base/threads.h"
#include "process/log.h"

namespace tensormount {
namespace {

// Every commit rewrites the B-tree's upper pages, so the writer waits this long to batch small changes.
constexpr std::chrono::milliseconds kBatchingDelay(100);
// How long the writer pauses between batches when the CPUs are busy. Writing a block takes about as much CPU time as
// decoding it, and serving reads matters more. We do not lower the writer's priority instead, because threads sometimes
// wait for the writer and would stall with it.
constexpr std::chrono::milliseconds kPauseWhenBusy(30);

// Estimates the memory that a change takes while it is queued.
uint64_t QueuedBytesOf(const Change& change) {
  return 2 * sizeof change + (change.value ? Buffer::Footprint(change.value->size()) : 0);
}

}  // namespace

LmdbCache::LmdbCache(Path folder, uint64_t budget, uint64_t queue_bytes, Counters& counters)
    : folder_(std::move(folder)), budget_(budget), queue_limit_(queue_bytes), counters_(counters) {}

LmdbCache::~LmdbCache() { Flush(); }

bool LmdbCache::WithDatabase(const auto& work) {
  std::shared_ptr<const Database> database;
  try {
    database = CurrentDatabase();
    if (database) work(*database);
    return database != nullptr;
  } catch (const lmdb::Failure& failure) {
    if (!failure.is_transient()) GiveUp(database, failure, failure.code() < 0);
  } catch (const std::exception& failure) {
    GiveUp(database, failure, false);
  }
  return false;
}

std::shared_ptr<const Database> LmdbCache::CurrentDatabase() {
  const Lock lock(database_mutex_);
  if (!database_ && !given_up_) {
    database_ = folder_.Open(budget_);
    counters_.cache_bytes = database_->Measure().bytes;
  }
  return database_;
}

void LmdbCache::GiveUp(const std::shared_ptr<const Database>& database, const std::exception& cause, bool discard) {
  const Lock lock(database_mutex_);
  if (database && database != database_) return;  // Another thread has already replaced the failed database.
  if (std::exchange(given_up_, true)) return;
  database_.reset();
  counters_.cache_bytes = 0;
  LogWarning(fmt::format("going on without the cache in {}: {}", folder_.path().string(), cause.what()));
  try {
    if (database && discard) folder_.Discard(*database);
  } catch (const std::exception&) {
    // The next mount finds the same damage, and tries again to discard the database.
  }
}

bool LmdbCache::HasGivenUp() {
  const Lock lock(database_mutex_);
  return given_up_;
}

std::optional<Bytes> LmdbCache::Get(Table table, const Key& key, Extent part) {
  std::optional<Bytes> value;
  WithDatabase([&](const Database& database) { value = database.Get(table, key, part); });
  return value;
}

bool LmdbCache::Prefetch(const Key& key) {
  bool found = false;
  WithDatabase([&](const Database& database) { found = database.Prefetch(key); });
  return found;
}

std::optional<Bytes> LmdbCache::GetQueued(const Key& key) {
  const Lock lock(queue_mutex_);
  const auto queued = std::ranges::find_if(queue_, [&](const auto& one) { return one.key == key && one.value; });
  return queued != queue_.end() ? queued->value : std::nullopt;
}

bool LmdbCache::Contains(Table table, const Key& key) {
  bool found = false;
  WithDatabase([&](const Database& database) { found = database.Contains(table, key); });
  return found;
}

void LmdbCache::WaitUntil(const std::function<bool()>& is_done) {
  ++waiters_;
  queue_changed_.notify_all();
  queue_changed_.wait(queue_mutex_, is_done);
  --waiters_;
}

void LmdbCache::Queue(Change change, bool wait) {
  const uint64_t bytes = QueuedBytesOf(change);
  const auto has_room = [&]()
                            REQUIRES(queue_mutex_) { return queue_.empty() || queued_bytes_ + bytes <= queue_limit_; };
  const Lock lock(queue_mutex_);
  if (!writer_.joinable()) writer_ = TryToStartThread([this](const std::stop_token& stop) { WriteBehind(stop); });
  if (!writer_.joinable() || (!wait && !has_room())) {
    if (change.value) ++counters_.cache_dropped;
    return;
  }
  if (!has_room()) WaitUntil(has_room);
  const bool had_full_batch = HasFullBatch();
  queue_.push_back(std::move(change));
  queued_bytes_ += bytes;
  if (wait) urgent_ = queue_.size();
  if (queue_.size() == 1 || HasFullBatch() != had_full_batch) queue_changed_.notify_all();
}

void LmdbCache::Flush() {
  const Lock lock(queue_mutex_);
  WaitUntil([&]() REQUIRES(queue_mutex_) { return queue_.empty(); });
}

void LmdbCache::WriteBehind(const std::stop_token& stop) {
  ProcessorLoad load;
  const Lock lock(queue_mutex_);
  while (queue_changed_.wait(queue_mutex_, stop, [&]() REQUIRES(queue_mutex_) { return !queue_.empty(); })) {
    queue_changed_.wait_for(queue_mutex_, stop, kBatchingDelay,
                            [&]() REQUIRES(queue_mutex_) { return waiters_ > 0 || HasFullBatch(); });
    while (!queue_.empty()) {
      queue_mutex_.unlock();
      const size_t done = WriteBatch();
      const bool is_busy = load.IsBusy();
      queue_mutex_.lock();
      for (size_t left = done; left > 0; --left) {
        queued_bytes_ -= QueuedBytesOf(queue_.front());
        queue_.pop_front();
      }
      urgent_ -= std::min(urgent_, done);
      queue_changed_.notify_all();
      if (is_busy)
        queue_changed_.wait_for(queue_mutex_, stop, kPauseWhenBusy,
                                [&]() REQUIRES(queue_mutex_) { return !MayPause(); });
    }
  }
}

std::vector<Change> LmdbCache::Oldest(uint64_t max_bytes) {
  const Lock lock(queue_mutex_);
  std::vector<Change> batch;
  for (uint64_t bytes = 0; batch.size() < queue_.size() && (batch.empty() || bytes < max_bytes);
       bytes += QueuedBytesOf(batch.back())) {
    batch.push_back(queue_[batch.size()]);
  }
  return batch;
}

size_t LmdbCache::WriteBatch() {
  std::vector<Change> batch;
  const bool written = WithDatabase([&](const Database& database) {
    if (database.IsDeleted()) {  // The next batch starts a new database.
      const Lock lock(database_mutex_);
      database_.reset();
      if (!given_up_) LogWarning(folder_.path().string() + ": the cache has been deleted; starting an empty one");
      return;
    }
    if (!process_) process_ = std::make_unique<WriterProcess>(folder_.path(), budget_);
    batch = Oldest(DatabaseWriter::BatchBytes(budget_));
    const size_t refused = process_->Apply(batch);
    counters_.cache_dropped += refused;
    const auto adds_block = [](const Change& change) { return change.table == Table::kBlocks && change.value; };
    if (refused > 0 && std::ranges::any_of(batch, adds_block)) WarnIfDiskIsShort(database);
    counters_.cache_bytes = database.Measure().bytes;
  });
  if (!written) {
    if (HasGivenUp()) process_.reset();
    batch = Oldest(queue_limit_);
    counters_.cache_dropped += std::ranges::count_if(batch, [](const auto& one) { return one.value.has_value(); });
  }
  return batch.size();
}

void LmdbCache::WarnIfDiskIsShort(const Database& database) {
  if (has_warned_of_disk_ || database.Affordable(budget_) == budget_) return;
  has_warned_of_disk_ = true;
  LogWarning(folder_.path().string() + ": the cache will not grow further, so that a tenth of its disk stays free");
}

}  // namespace tensormount
