#pragma once

#include <list>

#include "store/store.h"

namespace tensormount::store {

// Gives a store's files as sources that open their packs only when they are read, and let go of them when they are
// dropped or when too many are open. They carry on when a pack is recoded under them. Thread-safe.
class StoredFiles : public std::enable_shared_from_this<StoredFiles> {
 public:
  StoredFiles(Store store, Runtime& runtime) : store_(std::move(store)), runtime_(runtime.shared_from_this()) {}

  const Store& store() const { return store_; }
  Runtime& runtime() const { return *runtime_; }
  // If the file does not have that size, reading it fails.
  SourcePtr Get(const Digest& sha256, uint64_t size);

 private:
  class StoredFile;
  struct Held {
    const StoredFile* owner;
    SourcePtr content;
    uint64_t memory;
  };

  // Null if its pack is not open.
  SourcePtr Find(const StoredFile& owner);
  void Hold(Held held);
  void Drop(const StoredFile& owner);
  void Erase(const StoredFile* owner) REQUIRES(mutex_);

  const Store store_;
  const RuntimePtr runtime_;
  Mutex mutex_;
  std::list<Held> held_ GUARDED_BY(mutex_);  // Most recently read first.
  std::unordered_map<const StoredFile*, std::list<Held>::iterator> places_ GUARDED_BY(mutex_);
  uint64_t memory_ GUARDED_BY(mutex_) = 0;
};

// Writes all of `content` into `file`, and throws unless it had that hash.
void WriteAndCompare(const Source& content, const Digest& sha256, const File& file, Job& job);

}  // namespace tensormount::store
