#include "cache/memory_tier.h"

namespace tensormount {
namespace {

constexpr uint64_t kMaxSpentBytes = 6 * kMiB;

uint64_t Weight(const Bytes& block) {
  constexpr uint64_t kBookkeeping = 256;
  return kBookkeeping + Buffer::Footprint(block.size());
}

}  // namespace

std::optional<Bytes> MemoryTier::Get(const Key& key, uint64_t bytes_used) {
  const auto found = entries_by_key_.find(key);
  if (found == entries_by_key_.end()) return std::nullopt;
  Entry& entry = *found->second;
  Queue& from = entry.unread > 0 ? unread_ : spent_;
  entry.unread -= std::min(entry.unread, bytes_used);
  Queue& to = entry.unread > 0 ? unread_ : spent_;
  to.entries.splice(to.entries.begin(), from.entries, found->second);
  from.bytes -= Weight(entry.block);
  to.bytes += Weight(entry.block);
  if (entry.unread == 0) recently_spent_.Add(key);
  while (spent_.bytes > kMaxSpentBytes && spent_.entries.size() > 1) DropOldest(spent_);
  return entry.block;
}

void MemoryTier::Put(const Key& key, const Bytes& block) {
  if (Contains(key)) return;
  unread_.entries.push_front({key, block, std::max<uint64_t>(block.size(), 1)});
  unread_.bytes += Weight(block);
  entries_by_key_.emplace(key, unread_.entries.begin());
  while (unread_.bytes + spent_.bytes > budget_ && entries_by_key_.size() > 1) {
    DropOldest(spent_.entries.empty() ? unread_ : spent_);
  }
}

void MemoryTier::SaveIfEvicted(const Key& key) {
  if (const auto found = entries_by_key_.find(key); found != entries_by_key_.end())
    found->second->is_saved_if_evicted = true;
}

void MemoryTier::EvictAll() {
  while (!entries_by_key_.empty()) DropOldest(spent_.entries.empty() ? unread_ : spent_);
}

void MemoryTier::DropOldest(Queue& queue) {
  const Entry& oldest = queue.entries.back();
  if (oldest.is_saved_if_evicted && oldest.unread > 0) evicted_.emplace_back(oldest.key, oldest.block);
  queue.bytes -= Weight(oldest.block);
  entries_by_key_.erase(oldest.key);
  queue.entries.pop_back();
}

}  // namespace tensormount
