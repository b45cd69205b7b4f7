#pragma once

// A key-value store in a temporary file.

#include <optional>
#include <unordered_map>

#include "base/file.h"
#include "base/once.h"
#include "cache/key.h"

namespace tensormount {

// Stores values that are too expensive to recompute and too large for memory. Unlike the cache it never evicts: values
// stay in one unlinked temporary file for as long as this object lives. Thread-safe.
class Scratch {
 public:
  // Does nothing if `key` has a value already.
  void Put(const Key& key, ByteSpan value);
  std::optional<Bytes> Get(const Key& key) const;
  // Reads only `part` of the value.
  std::optional<Bytes> Get(const Key& key, Extent part) const;

 private:
  std::optional<Extent> Find(const Key& key) const;
  const File& file() const { return file_.Get(File::Temporary); }

  Once<File> file_;
  mutable Mutex mutex_;
  std::unordered_map<Key, Extent, KeyHash> places_ GUARDED_BY(mutex_);
  uint64_t end_ GUARDED_BY(mutex_) = 0;
};

}  // namespace tensormount
