#include "cache/disk_tier.h"

#include <fmt/core.h>

#include <chrono>

#include "base/log.h"
#include "base/threads.h"

namespace tensormount {
namespace {

// Every commit costs a sync, so the writer lets a batch gather.
constexpr std::chrono::milliseconds kGatherTime(100);

uint64_t Weight(const Store::Change& change) {
  return 2 * sizeof change + (change.value ? Buffer::Footprint(change.value->size()) : 0);
}

}  // namespace

DiskTier::DiskTier(Path folder, uint64_t budget, uint64_t queue_bytes, Counters& counters)
    : folder_(std::move(folder)), budget_(budget), queue_limit_(queue_bytes), counters_(counters) {}

DiskTier::~DiskTier() { Flush(); }

bool DiskTier::WithStore(const auto& work) {
  std::shared_ptr<Store> store;
  try {
    store = CurrentStore();
    if (store) work(*store);
    return store != nullptr;
  } catch (const lmdb::Failure& failure) {
    if (failure.code() != MDB_READERS_FULL) GiveUp(store, failure, failure.code() < 0);
  } catch (const std::exception& failure) {
    GiveUp(store, failure, false);
  }
  return false;
}

std::shared_ptr<Store> DiskTier::CurrentStore() {
  const std::lock_guard lock(store_mutex_);
  if (!store_ && !given_up_) {
    store_ = folder_.Open(budget_);
    counters_.cache_bytes = store_->Measure().bytes;
  }
  return store_;
}

void DiskTier::GiveUp(const std::shared_ptr<Store>& store, const std::exception& cause, bool discard) {
  const std::lock_guard lock(store_mutex_);
  if (std::exchange(given_up_, true)) return;
  store_.reset();
  counters_.cache_bytes = 0;
  LogWarning(fmt::format("going on without the cache in {}: {}", folder_.path().string(), cause.what()));
  try {
    if (store && discard) folder_.Discard(*store);
  } catch (const std::exception&) {
    // The next mount meets the same damage, and tries again.
  }
}

std::optional<Bytes> DiskTier::Get(Shelf shelf, const Key& key) {
  std::optional<Bytes> value;

  WithStore([&](const Store& store) { value = store.Get(shelf, key); });
  return value;
}

std::optional<Bytes> DiskTier::GetQueued(const Key& key) {
  const std::lock_guard lock(queue_mutex_);
  const auto queued = std::ranges::find_if(queue_, [&](const auto& one) { return one.key == key && one.value; });
  return queued != queue_.end() ? queued->value : std::nullopt;
}

bool DiskTier::Contains(Shelf shelf, const Key& key) {
  bool found = false;
  WithStore([&](const Store& store) { found = store.Contains(shelf, key); });
  return found;
}

void DiskTier::Queue(Store::Change change, bool wait) {
  const uint64_t weight = Weight(change);
  const auto has_room = [&] { return queue_.empty() || queued_bytes_ + weight <= queue_limit_; };
  std::unique_lock lock(queue_mutex_);
  if (!has_room()) {
    if (!wait) {
      if (change.value) ++counters_.cache_dropped;
      return;
    }
    ++waiting_;
    queue_changed_.notify_all();
    queue_changed_.wait(lock, has_room);
    --waiting_;
  }
  if (!writer_.joinable()) writer_ = StartThread([this](const std::stop_token& stop) { WriteBehind(stop); });
  queue_.push_back(std::move(change));
  queued_bytes_ += weight;
  if (queue_.size() == 1 || queued_bytes_ >= queue_limit_ / 4) queue_changed_.notify_all();
}

void DiskTier::Flush() {
  std::unique_lock lock(queue_mutex_);
  ++waiting_;
  queue_changed_.notify_all();
  queue_changed_.wait(lock, [&] { return queue_.empty(); });
  --waiting_;
}

void DiskTier::WriteBehind(const std::stop_token& stop) {
  LowerPriority(15);  // Writing a block costs about as much as decoding it, and readers come first.
  for (;;) {
    {
      std::unique_lock lock(queue_mutex_);
      if (!queue_changed_.wait(lock, stop, [&] { return !queue_.empty(); })) return;
      queue_changed_.wait_for(lock, kGatherTime, [&] { return waiting_ > 0 || queued_bytes_ >= queue_limit_ / 4; });
    }
    WriteBatch();
  }
}

void DiskTier::WriteBatch() {
  std::vector<Store::Change> batch;
  uint64_t weight = 0;
  const auto gather = [&](uint64_t limit) {
    const std::lock_guard lock(queue_mutex_);
    while (batch.size() < queue_.size() && (batch.empty() || weight < limit)) {
      batch.push_back(queue_[batch.size()]);
      weight += Weight(batch.back());
    }
  };
  const bool written = WithStore([&](Store& store) {
    if (store.FileStatus().st_nlink == 0) {  // Cleared or deleted: the next batch starts a new store.
      const std::lock_guard lock(store_mutex_);
      store_.reset();
      return;
    }
    gather(store.batch_bytes());
    counters_.cache_dropped += store.Apply(batch);
    counters_.cache_bytes = store.Measure().bytes;
  });
  if (!written) {
    gather(queue_limit_);
    counters_.cache_dropped += std::ranges::count_if(batch, [](const auto& one) { return one.value.has_value(); });
  }
  const std::lock_guard lock(queue_mutex_);
  queue_.erase(queue_.begin(), queue_.begin() + std::ssize(batch));
  queued_bytes_ -= weight;
  queue_changed_.notify_all();
}

}  // namespace tensormount
