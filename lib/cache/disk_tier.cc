#include "cache/disk_tier.h"

#include <fmt/core.h>

#include <chrono>

#include "base/log.h"
#include "base/threads.h"

namespace tensormount {
namespace {

// A commit rewrites the tree's upper pages, so the writer lets small changes gather.
constexpr std::chrono::milliseconds kGatherTime(100);

uint64_t Weight(const Change& change) {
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
    if (!failure.is_passing()) GiveUp(store, failure, failure.code() < 0);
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

void DiskTier::HelpUntil(std::unique_lock<std::mutex>& lock, const auto& is_done) {
  ++helpers_;
  for (;;) {
    queue_changed_.wait(lock, [&] { return is_done() || !is_writing_; });
    if (is_done()) break;
    WriteBatch(lock);
  }
  --helpers_;
  queue_changed_.notify_all();
}

void DiskTier::Queue(Change change, bool wait) {
  std::call_once(started_, [&] { StartWriting(); });
  const uint64_t weight = Weight(change);
  const auto has_room = [&] { return queue_.empty() || queued_bytes_ + weight <= queue_limit_; };
  std::unique_lock lock(queue_mutex_);
  if (!has_room()) {
    if (!wait) {
      if (change.value) ++counters_.cache_dropped;
      return;
    }
    HelpUntil(lock, has_room);
  }
  queue_.push_back(std::move(change));
  queued_bytes_ += weight;
  if (queue_.size() == 1 || queued_bytes_ >= queue_limit_ / 4) queue_changed_.notify_all();
}

void DiskTier::Flush() {
  std::unique_lock lock(queue_mutex_);
  HelpUntil(lock, [&] { return queue_.empty(); });
}

void DiskTier::StartWriting() {
  try {
    writer_ = StartThread([this](const std::stop_token& stop) { WriteBehind(stop); });
    if (!HasGivenUp()) process_ = std::make_unique<WriterProcess>(folder_.path(), budget_);
  } catch (const std::exception& failure) {
    GiveUp(nullptr, failure, false);
  }
}

void DiskTier::WriteBehind(const std::stop_token& stop) {
  RunOnlyWhenIdle();  // Writing a block costs about as much as decoding it, and readers come first.
  std::unique_lock lock(queue_mutex_);
  const auto is_our_turn = [&] { return !queue_.empty() && helpers_ == 0; };
  while (queue_changed_.wait(lock, stop, is_our_turn)) {
    queue_changed_.wait_for(lock, stop, kGatherTime, [&] { return queued_bytes_ >= queue_limit_ / 4; });
    while (is_our_turn()) WriteBatch(lock);
  }
}

void DiskTier::WriteBatch(std::unique_lock<std::mutex>& lock) {
  is_writing_ = true;
  lock.unlock();
  std::vector<Change> batch;
  uint64_t weight = 0;
  const auto gather = [&](uint64_t limit) {
    const std::lock_guard lock(queue_mutex_);
    while (batch.size() < queue_.size() && (batch.empty() || weight < limit)) {
      batch.push_back(queue_[batch.size()]);
      weight += Weight(batch.back());
    }
  };
  const bool written = WithStore([&](const Store& store) {
    if (store.IsDeleted()) {  // Cleared or deleted: the next batch starts a new store.
      const std::lock_guard lock(store_mutex_);
      store_.reset();
      if (!given_up_) LogWarning(folder_.path().string() + ": the cache has been deleted; starting an empty one");
      return;
    }
    gather(StoreWriter::BatchBytes(budget_));
    counters_.cache_dropped += process_->Apply(batch);
    counters_.cache_bytes = store.Measure().bytes;
  });
  if (!written) {
    if (HasGivenUp()) process_.reset();
    gather(queue_limit_);
    counters_.cache_dropped += std::ranges::count_if(batch, [](const auto& one) { return one.value.has_value(); });
  }
  lock.lock();
  is_writing_ = false;
  queue_.erase(queue_.begin(), queue_.begin() + std::ssize(batch));
  queued_bytes_ -= weight;
  queue_changed_.notify_all();
}

}  // namespace tensormount
