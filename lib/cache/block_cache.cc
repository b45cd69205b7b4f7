#include "cache/block_cache.h"

#include "base/error.h"

namespace tensormount {
namespace {

using Filling = CacheOptions::Filling;

// The keys of the blocks that this thread is decoding. Decoding block A may read block B. Keys are derived from
// content, so A and B can have the same key. The thread would then wait for its own decode of A and deadlock. This list
// detects that case, and B is decoded directly.
thread_local std::vector<Key> decoding_here;

// The disk cache's write queue also holds blocks, so it gets a share of the memory budget.
uint64_t QueueBytes(const CacheOptions& options) { return options.open_disk ? options.memory_bytes / 4 : 0; }

}  // namespace

BlockCache::BlockCache(const CacheOptions& options, Counters& counters)
    : memory_bytes_(options.memory_bytes),
      filling_(options.filling),
      counters_(counters),
      disk_(options.open_disk ? options.open_disk(QueueBytes(options), counters) : nullptr),
      memory_(options.memory_bytes - QueueBytes(options)) {}

Bytes BlockCache::Get(const Key& key, Extent part, CachePolicy policy, const std::stop_token& stop,
                      const Decode& decode) {
  if (disk_ && policy != CachePolicy::kMemoryOnly && !IsInMemory(key)) {
    if (std::optional<Bytes> stored = ReadFromDisk(key, part, policy)) return *std::move(stored);
  }
  const Bytes block = GetOrDecode(key, part.size, policy, stop, decode);
  if (policy == CachePolicy::kIfReadAtRandom && disk_ && filling_ == Filling::kByPolicy) {
    const Lock lock(mutex_);
    memory_.SaveIfEvicted(key);
  }
  return block.Part(part);
}

void BlockCache::Prefetch(const Key& key, CachePolicy policy, const std::stop_token& stop, const Decode& decode) {
  {
    const Lock lock(mutex_);
    if (memory_.Contains(key) || pending_.contains(key) || memory_.WasSpentRecently(key)) return;
  }
  if (disk_ && policy != CachePolicy::kMemoryOnly && (disk_->GetQueued(key) || disk_->Prefetch(key))) return;
  GetOrDecode(key, 0, policy, stop, decode);
}

bool BlockCache::IsInMemory(const Key& key) {
  const Lock lock(mutex_);
  return memory_.Contains(key) || pending_.contains(key);
}

// Reads part of a block from the disk cache. The block is not added to the in-memory cache, because the kernel's page
// cache already holds it. Copying only the requested part is also faster: a small copy is still in the CPU cache when
// the read is answered.
std::optional<Bytes> BlockCache::ReadFromDisk(const Key& key, Extent part, CachePolicy policy) {
  if (policy == CachePolicy::kAlways) {
    if (const std::optional<Bytes> queued = disk_->GetQueued(key)) return queued->Part(part);
  }
  std::optional<Bytes> stored = disk_->Get(Table::kBlocks, key, part);
  if (!stored || stored->size() != part.size) return std::nullopt;
  if (const Lock lock(mutex_); !recent_disk_hits_.Add(key)) return stored;
  ++counters_.cache_hits;
  if (writes_to_disk()) disk_->Queue({Table::kBlocks, key, std::nullopt}, false);
  return stored;
}

Bytes BlockCache::GetOrDecode(const Key& key, uint64_t bytes_used, CachePolicy policy, const std::stop_token& stop,
                              const Decode& decode) {
  const bool is_nested = std::ranges::count(decoding_here, key) > 0;
  if (is_nested) return decode();
  {
    const Lock lock(mutex_);
    for (;;) {
      if (std::optional<Bytes> block = memory_.Get(key, bytes_used)) return *std::move(block);
      const auto found = pending_.find(key);
      if (found == pending_.end()) break;
      // A prefetch (`bytes_used` is 0) never waits for another thread's decode, because that could deadlock. For
      // example, we prefetch block B while decoding block A, and the thread that decodes B is waiting for A.
      if (bytes_used == 0) return {};
      const std::shared_ptr<PendingDecode> pending = found->second;
      if (!decode_finished_.wait(mutex_, stop, [&] { return pending->is_finished; })) throw Cancelled();
      if (pending->block) return memory_.Get(key, bytes_used).value_or(*pending->block);
    }
    pending_.emplace(key, std::make_shared<PendingDecode>());
  }

  Bytes block;
  decoding_here.push_back(key);
  try {
    block = decode();
    Save(key, policy, block);
  } catch (...) {
    FinishDecode(key, std::nullopt, bytes_used);
    throw;
  }
  FinishDecode(key, block, bytes_used);
  SaveEvicted(false);
  return block;
}

void BlockCache::FinishDecode(const Key& key, const std::optional<Bytes>& block, uint64_t bytes_used) {
  decoding_here.pop_back();
  {
    const Lock lock(mutex_);
    *pending_.extract(key).mapped() = {.is_finished = true, .block = block};
    if (block) memory_.Put(key, *block);
    memory_.Get(key, bytes_used);
  }
  decode_finished_.notify_all();
}

void BlockCache::Save(const Key& key, CachePolicy policy, const Bytes& block) {
  ++counters_.blocks_decoded;
  if (!disk_ || policy == CachePolicy::kMemoryOnly) return;
  if (filling_ == Filling::kEverything || (filling_ == Filling::kByPolicy && policy >= CachePolicy::kIfRoom)) {
    disk_->Queue({Table::kBlocks, key, block}, policy == CachePolicy::kAlways || filling_ == Filling::kEverything);
  }
}

void BlockCache::SaveEvicted(bool wait) {
  std::vector<std::pair<Key, Bytes>> evicted;
  {
    const Lock lock(mutex_);
    evicted = memory_.TakeEvicted();
  }
  for (const auto& [key, block] : evicted) disk_->Queue({Table::kBlocks, key, block}, wait);
}

bool BlockCache::IsOnDisk(const Key& key) { return disk_ && disk_->Contains(Table::kBlocks, key); }

void BlockCache::Put(const Key& key, CachePolicy policy, const Bytes& block) {
  Save(key, policy, block);
  {
    const Lock lock(mutex_);
    memory_.Put(key, block);
  }
  SaveEvicted(false);
}

std::optional<Bytes> BlockCache::GetNote(const Key& key) {
  if (!disk_) return std::nullopt;
  if (std::optional<Bytes> queued = disk_->GetQueued(key)) return queued;
  std::optional<Bytes> note = disk_->Get(Table::kNotes, key, {0, kMaxSize});
  if (note && writes_to_disk()) disk_->Queue({Table::kNotes, key, std::nullopt}, false);
  return note;
}

void BlockCache::PutNote(const Key& key, Bytes note) {
  if (writes_to_disk()) disk_->Queue({Table::kNotes, key, std::move(note)}, true);
}

void BlockCache::Invalidate(const Key& identity) { PutNote(MakeKey("disowned", identity), Bytes("yes")); }

Key BlockCache::CurrentGenerationOf(Key identity) {
  while (GetNote(MakeKey("disowned", identity))) identity = MakeKey("heir", identity);
  return identity;
}

void BlockCache::Flush() {
  if (!disk_) return;
  {
    const Lock lock(mutex_);
    memory_.EvictAll();
  }
  SaveEvicted(true);
  disk_->Flush();
}

}  // namespace tensormount
