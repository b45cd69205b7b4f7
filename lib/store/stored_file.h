#pragma once

// Reads the plain content of a store's files.

#include <list>

#include "store/store.h"

namespace tensormount::store {

// Provides stored files as sources. A source opens its pack on first use, and closes it when the source is destroyed or
// when the open packs use too much memory. Reading continues to work if the pack is recoded meanwhile. Thread-safe.
class StoredFiles : public std::enable_shared_from_this<StoredFiles> {
 public:
  StoredFiles(Store store, Runtime& runtime) : store_(std::move(store)), runtime_(runtime.shared_from_this()) {}

  const Store& store() const { return store_; }
  Runtime& runtime() const { return *runtime_; }
  // Reads from the result fail if the stored file's size is not `size`.
  SourcePtr Get(const Digest& sha256, uint64_t size);

 private:
  class StoredFile;
  struct OpenContent {
    const StoredFile* owner;
    SourcePtr content;
    uint64_t memory;
  };

  // Returns the open content of `owner`, or null if its pack is not open.
  SourcePtr Find(const StoredFile& owner);
  // Adds an open pack, closing the least recently read ones if they use too much memory.
  void Insert(OpenContent content);
  void Close(const StoredFile& owner);
  void Erase(const StoredFile* owner) REQUIRES(mutex_);

  const Store store_;
  const RuntimePtr runtime_;
  Mutex mutex_;
  std::list<OpenContent> open_ GUARDED_BY(mutex_);  // Most recently read first.
  std::unordered_map<const StoredFile*, std::list<OpenContent>::iterator> places_ GUARDED_BY(mutex_);
  uint64_t memory_ GUARDED_BY(mutex_) = 0;
};

// Writes all of `content` into `file`, and throws unless its SHA-256 is `sha256`.
void WriteAndCompare(const Source& content, const Digest& sha256, const File& file, Job& job);

}  // namespace tensormount::store
