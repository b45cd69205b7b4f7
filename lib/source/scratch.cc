#include "source/scratch.h"

namespace tensormount {

void Scratch::Put(const Key& key, ByteSpan value) {
  Extent place;
  {
    const Lock lock(mutex_);
    if (places_.contains(key)) return;
    place = {end_, value.size()};
    end_ += value.size();
  }
  file().WriteAt(place.offset, value);
  const Lock lock(mutex_);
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
  const Lock lock(mutex_);
  const auto place = places_.find(key);
  if (place == places_.end()) return std::nullopt;
  return place->second;
}

}  // namespace tensormount
