#include "cache/memory_tier.h"

namespace tensormount {
namespace {

constexpr uint64_t kMaxSpentBytes = 6 * kMiB;

uint64_t Weight(const Bytes& block) {
  constexpr uint64_t kBookkeeping = 256;
  return kBookkeeping + Buffer::Footprint(block.size());
}

}  // namespace

std::optional<Bytes> MemoryTier::Get(const Key& key, uint64_t taken) {
  const auto place = places_.find(key);
  if (place == places_.end()) return std::nullopt;
  Entry& entry = *place->second;
  Queue& from = entry.unread > 0 ? wanted_ : spent_;
  entry.unread -= std::min(entry.unread, taken);
  Queue& to = entry.unread > 0 ? wanted_ : spent_;
  to.entries.splice(to.entries.begin(), from.entries, place->second);
  from.bytes -= Weight(entry.block);
  to.bytes += Weight(entry.block);
  if (entry.unread == 0) lately_spent_.Add(key);
  while (spent_.bytes > kMaxSpentBytes && spent_.entries.size() > 1) DropOldest(spent_);
  return entry.block;
}

void MemoryTier::Put(const Key& key, const Bytes& block) {
  if (Contains(key)) return;
  wanted_.entries.push_front({key, block, std::max<uint64_t>(block.size(), 1)});
  wanted_.bytes += Weight(block);
  places_.emplace(key, wanted_.entries.begin());
  while (wanted_.bytes + spent_.bytes > budget_ && places_.size() > 1) {
    DropOldest(spent_.entries.empty() ? wanted_ : spent_);
  }
}

void MemoryTier::SaveIfEvicted(const Key& key) {
  if (const auto place = places_.find(key); place != places_.end()) place->second->is_saved_if_evicted = true;
}

void MemoryTier::EvictAll() {
  while (!places_.empty()) DropOldest(spent_.entries.empty() ? wanted_ : spent_);
}

void MemoryTier::DropOldest(Queue& queue) {
  const Entry& oldest = queue.entries.back();
  if (oldest.is_saved_if_evicted && oldest.unread > 0) evicted_.emplace_back(oldest.key, oldest.block);
  queue.bytes -= Weight(oldest.block);
  places_.erase(oldest.key);
  queue.entries.pop_back();
}

}  // namespace tensormount
