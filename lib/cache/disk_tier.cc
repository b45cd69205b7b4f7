#include "cache/disk_tier.h"

#include <fmt/core.h>

#include <chrono>

#include "base/log.h"
#include "base/threads.h"

namespace tensormount {
namespace {

// A commit rewrites the tree's upper pages, so the writer lets small changes gather.
constexpr std::chrono::milliseconds kGatherTime(100);
// Writing a block costs about as much as decoding it, and readers come first. A low priority would not do: on a busy
// machine, whoever came to wait for the writer would starve with it.
constexpr std::chrono::milliseconds kRestWhenBusy(30);

uint64_t Weight(const Change& change) {
  return 2 * sizeof change + (change.value ? Buffer::Footprint(change.value->size()) : 0);
}

}  // namespace

DiskTier::DiskTier(Path folder, uint64_t budget, uint64_t queue_bytes, Counters& counters)
    : folder_(std::move(folder)), budget_(budget), queue_limit_(queue_bytes), counters_(counters) {}

DiskTier::~DiskTier() { Flush(); }

bool DiskTier::WithStore(const auto& work) {
  std::shared_ptr<const Store> store;
  try {
    store = CurrentStore();
    if (store) work(*store);
    return store != nullptr;
  } catch (const lmdb::Failure& failure) {
    if (!failure.is_passing()) GiveUp(store, failure, failure.code() < 0);
  } catch (const std::exception& failure) {
    GiveUp(store, failure, false);
  }
  return false;
}

std::shared_ptr<const Store> DiskTier::CurrentStore() {
  const std::lock_guard lock(store_mutex_);
  if (!store_ && !given_up_) {
    store_ = folder_.Open(budget_);
    counters_.cache_bytes = store_->Measure().bytes;
  }
  return store_;
}

void DiskTier::GiveUp(const std::shared_ptr<const Store>& store, const std::exception& cause, bool discard) {
  const std::lock_guard lock(store_mutex_);
  if (store && store != store_) return;  // It has been replaced meanwhile.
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

bool DiskTier::HasGivenUp() {
  const std::lock_guard lock(store_mutex_);
  return given_up_;
}

std::optional<Bytes> DiskTier::Get(Shelf shelf, const Key& key, Extent part) {
  std::optional<Bytes> value;
  WithStore([&](const Store& store) { value = store.Get(shelf, key, part); });
  return value;
}

bool DiskTier::Prefetch(const Key& key) {
  bool found = false;
  WithStore([&](const Store& store) { found = store.Prefetch(key); });
  return found;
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

void DiskTier::WaitUntil(std::unique_lock<std::mutex>& lock, const auto& is_done) {
  ++waiters_;
  queue_changed_.notify_all();
  queue_changed_.wait(lock, is_done);
  --waiters_;
}

void DiskTier::Queue(Change change, bool wait) {
  const uint64_t weight = Weight(change);
  const auto has_room = [&] { return queue_.empty() || queued_bytes_ + weight <= queue_limit_; };
  std::unique_lock lock(queue_mutex_);
  if (!has_room()) {
    if (!wait) {
      if (change.value) ++counters_.cache_dropped;
      return;
    }
    WaitUntil(lock, has_room);
  }
  if (!writer_.joinable()) writer_ = StartThread([this](const std::stop_token& stop) { WriteBehind(stop); });
  const bool had_gathered = HasGathered();
  queue_.push_back(std::move(change));
  queued_bytes_ += weight;
  if (wait) urgent_ = queue_.size();
  if (queue_.size() == 1 || HasGathered() != had_gathered) queue_changed_.notify_all();
}

void DiskTier::Flush() {
  std::unique_lock lock(queue_mutex_);
  WaitUntil(lock, [&] { return queue_.empty(); });
}

void DiskTier::WriteBehind(const std::stop_token& stop) {
  std::unique_lock lock(queue_mutex_);
  while (queue_changed_.wait(lock, stop, [&] { return !queue_.empty(); })) {
    queue_changed_.wait_for(lock, stop, kGatherTime, [&] { return waiters_ > 0 || HasGathered(); });
    while (!queue_.empty()) {
      lock.unlock();
      const size_t done = WriteBatch();
      const bool is_busy = IsMachineBusy();
      lock.lock();
      for (size_t left = done; left > 0; --left) {
        queued_bytes_ -= Weight(queue_.front());
        queue_.pop_front();
      }
      urgent_ -= std::min(urgent_, done);
      queue_changed_.notify_all();
      if (is_busy) queue_changed_.wait_for(lock, stop, kRestWhenBusy, [&] { return !MayRest(); });
    }
  }
}

std::vector<Change> DiskTier::Oldest(uint64_t weight_limit) {
  const std::lock_guard lock(queue_mutex_);
  std::vector<Change> batch;
  for (uint64_t weight = 0; batch.size() < queue_.size() && (batch.empty() || weight < weight_limit);
       weight += Weight(batch.back())) {
    batch.push_back(queue_[batch.size()]);
  }
  return batch;
}

size_t DiskTier::WriteBatch() {
  std::vector<Change> batch;
  const bool written = WithStore([&](const Store& store) {
    if (store.IsDeleted()) {  // The next batch starts a new store.
      const std::lock_guard lock(store_mutex_);
      store_.reset();
      if (!given_up_) LogWarning(folder_.path().string() + ": the cache has been deleted; starting an empty one");
      return;
    }
    if (!process_) process_ = std::make_unique<WriterProcess>(folder_.path(), budget_);
    batch = Oldest(StoreWriter::BatchBytes(budget_));
    counters_.cache_dropped += process_->Apply(batch);
    counters_.cache_bytes = store.Measure().bytes;
  });
  if (!written) {
    if (HasGivenUp()) process_.reset();
    batch = Oldest(queue_limit_);
    counters_.cache_dropped += std::ranges::count_if(batch, [](const auto& one) { return one.value.has_value(); });
  }
  return batch.size();
}

}  // namespace tensormount
