#pragma once

// Reads the decompressed content of a store's files.

#include <list>

#include "store/store.h"

namespace tensormount::store {

// Gives a `Source` for each stored file. A `Source` opens its pack on first use. The pack is closed when the `Source`
// is destroyed, or when the open packs use too much memory. Reads keep working if the pack is recompressed meanwhile.
// Thread-safe.
class StoredFiles : public std::enable_shared_from_this<StoredFiles> {
 public:
  StoredFiles(Store store, Runtime& runtime) : store_(std::move(store)), runtime_(runtime.shared_from_this()) {}

  const Store& store() const { return store_; }
  Runtime& runtime() const { return *runtime_; }
  // Returns the content of the stored file with this SHA-256. Reads of it fail if the file's real size is not `size`.
  SourcePtr Get(const Digest& sha256, uint64_t size);

 private:
  class StoredFile;
  struct OpenContent {
    const StoredFile* owner;
    SourcePtr content;
    uint64_t memory;
  };

  // Returns the decompressed content of `owner`, or null if the pack of `owner` is not open.
  SourcePtr Find(const StoredFile& owner);
  // Adds an open pack to `open_`. If the open packs then use too much memory, closes those that were least recently
  // read.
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
