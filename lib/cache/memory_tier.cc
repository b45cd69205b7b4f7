#include "cache/memory_tier.h"

namespace tensormount {
namespace {

uint64_t Weight(const Bytes& block) {
  constexpr uint64_t kBookkeeping = 256;
  return kBookkeeping + Buffer::Footprint(block.size());
}

}  // namespace

std::optional<Bytes> MemoryTier::Get(const Key& key) {
  const auto place = places_.find(key);
  if (place == places_.end()) return std::nullopt;
  entries_.splice(entries_.begin(), entries_, place->second);
  return place->second->second;
}

void MemoryTier::Put(const Key& key, const Bytes& block) {
  if (Contains(key)) return;
  entries_.emplace_front(key, block);
  places_.emplace(key, entries_.begin());
  used_ += Weight(block);
  for (; used_ > budget_ && entries_.size() > 1; entries_.pop_back()) {
    used_ -= Weight(entries_.back().second);
    places_.erase(entries_.back().first);
  }
}

}  // namespace tensormount
