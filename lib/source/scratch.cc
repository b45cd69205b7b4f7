#include "source/scratch.h"

namespace tensormount {

void Scratch::Put(const Key& key, ByteSpan value) {
  std::unique_lock lock(mutex_);
  if (places_.contains(key)) return;
  const Extent place{std::exchange(end_, end_ + value.size()), value.size()};
  lock.unlock();
  file().WriteAt(place.offset, value);
  lock.lock();
  places_.emplace(key, place);
}

std::optional<Bytes> Scratch::Get(const Key& key) const { return Get(key, {0, kMaxSize}); }

std::optional<Bytes> Scratch::Get(const Key& key, Extent part) const {
  const std::optional<Extent> place = Find(key);
  if (!place) return std::nullopt;
  part = part.Overlap({0, place->size});
  return file().Read({place->offset + part.offset, part.size});
}

std::optional<Extent> Scratch::Find(const Key& key) const {
  const std::lock_guard lock(mutex_);
  const auto place = places_.find(key);
  if (place == places_.end()) return std::nullopt;
  return place->second;
}

}  // namespace tensormount
