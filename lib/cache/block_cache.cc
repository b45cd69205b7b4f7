#include "cache/block_cache.h"

#include "base/error.h"
#include "cache/disk_tier.h"

namespace tensormount {
namespace {

// Keys go by content, so a block may be stored in another with the same key. A thread must not wait for itself.
thread_local std::vector<Key> decoding_here;

// The writer's queue holds blocks too, so it takes its share of `memory=`.
uint64_t QueueBytes(const CacheOptions& options) { return options.folder ? options.memory_bytes / 4 : 0; }

}  // namespace

BlockCache::BlockCache(const CacheOptions& options, Counters& counters)
    : options_(options), counters_(counters), memory_(options.memory_bytes - QueueBytes(options)) {
  if (options.folder) {
    disk_ = std::make_unique<DiskTier>(*options.folder, options.disk_bytes, QueueBytes(options), counters);
  }
}

BlockCache::~BlockCache() = default;

Bytes BlockCache::Get(const Key& key, Extent part, Keeping keeping, const std::stop_token& stop, const Decode& decode) {
  if (disk_ && keeping != Keeping::kMemoryOnly && !IsInMemory(key)) {
    if (std::optional<Bytes> stored = ReadBack(key, part, keeping)) return *std::move(stored);
  }
  return Obtain(key, part.size, keeping, stop, decode).Part(part);
}

void BlockCache::Prefetch(const Key& key, Keeping keeping, const std::stop_token& stop, const Decode& decode) {
  {
    const std::lock_guard lock(mutex_);
    if (memory_.Contains(key) || flights_.contains(key) || memory_.WasSpentLately(key)) return;
  }
  if (disk_ && keeping != Keeping::kMemoryOnly && (disk_->GetQueued(key) || disk_->Prefetch(key))) return;
  Obtain(key, 0, keeping, stop, decode);
}

bool BlockCache::IsInMemory(const Key& key) {
  const std::lock_guard lock(mutex_);
  return memory_.Contains(key) || flights_.contains(key);
}

// It does not enter the memory tier: LMDB's pages are in memory already, and a copy of just the part is still in the
// processor's cache when it is sent.
std::optional<Bytes> BlockCache::ReadBack(const Key& key, Extent part, Keeping keeping) {
  if (keeping == Keeping::kAlways) {
    if (const std::optional<Bytes> queued = disk_->GetQueued(key)) return queued->Part(part);
  }
  std::optional<Bytes> stored = disk_->Get(Shelf::kBlocks, key, part);
  if (!stored || stored->size() != part.size) return std::nullopt;
  std::unique_lock lock(mutex_);
  if (!read_back_.Add(key)) return stored;
  lock.unlock();
  ++counters_.cache_hits;
  if (fills_disk()) disk_->Queue({Shelf::kBlocks, key, std::nullopt}, false);
  return stored;
}

Bytes BlockCache::Obtain(const Key& key, uint64_t taken, Keeping keeping, const std::stop_token& stop,
                         const Decode& decode) {
  std::unique_lock lock(mutex_);
  for (;;) {
    if (std::optional<Bytes> block = memory_.Get(key, taken)) return *std::move(block);
    const auto found = flights_.find(key);
    if (found == flights_.end()) break;
    if (std::ranges::count(decoding_here, key) > 0) {
      lock.unlock();
      return decode();
    }
    const std::shared_ptr<Flight> flight = found->second;
    if (!landed_.wait(lock, stop, [&] { return flight->landed; })) throw Cancelled();
    if (flight->block) return memory_.Get(key, taken).value_or(*flight->block);
  }

  const auto flight = std::make_shared<Flight>();
  flights_.emplace(key, flight);
  lock.unlock();
  decoding_here.push_back(key);
  const auto land = [&](const std::optional<Bytes>& block) {
    decoding_here.pop_back();
    lock.lock();
    *flight = {.landed = true, .block = block};
    flights_.erase(key);
    if (block) memory_.Put(key, *block);
    memory_.Get(key, taken);
    lock.unlock();
    landed_.notify_all();
  };
  Bytes block;
  try {
    block = decode();
    Save(key, keeping, block);
  } catch (...) {
    land(std::nullopt);
    throw;
  }
  land(block);
  return block;
}

void BlockCache::Save(const Key& key, Keeping keeping, const Bytes& block) {
  ++counters_.blocks_decoded;
  if (!fills_disk() || keeping == Keeping::kMemoryOnly) return;
  const bool wait = keeping == Keeping::kAlways || options_.filling == CacheOptions::Filling::kCompletely;
  disk_->Queue({Shelf::kBlocks, key, block}, wait);
}

bool BlockCache::IsOnDisk(const Key& key) { return disk_ && disk_->Contains(Shelf::kBlocks, key); }

void BlockCache::Put(const Key& key, Keeping keeping, const Bytes& block) {
  Save(key, keeping, block);
  const std::lock_guard lock(mutex_);
  memory_.Put(key, block);
}

std::optional<Bytes> BlockCache::Recall(const Key& key) {
  if (!disk_) return std::nullopt;
  if (std::optional<Bytes> queued = disk_->GetQueued(key)) return queued;
  std::optional<Bytes> note = disk_->Get(Shelf::kNotes, key);
  if (note && fills_disk()) disk_->Queue({Shelf::kNotes, key, std::nullopt}, false);
  return note;
}

void BlockCache::Remember(const Key& key, Bytes note) {
  if (fills_disk()) disk_->Queue({Shelf::kNotes, key, std::move(note)}, true);
}

void BlockCache::Flush() {
  if (disk_) disk_->Flush();
}

}  // namespace tensormount
