#pragma once

// Orbax keeps its arrays in a key-value store: a folder with a file for each key, or an OCDBT database.

#include <map>

#include "base/mutex.h"
#include "formats/checkpoint/checkpoint.h"

namespace tensormount::orbax {

// Opens a checkpoint's files on demand, each only once. Thread-safe.
class Files {
 public:
  explicit Files(const Checkpoint& checkpoint) : checkpoint_(checkpoint) {}

  // Throws if the file is missing.
  SourcePtr Open(const std::string& name);
  // Like Open, but returns null if the file is missing.
  SourcePtr Find(const std::string& name);
  // Returns the files opened so far. The file whose name is given in `first` leads the list, and the rest are sorted by
  // name.
  std::vector<ModelFile> Opened(const std::string& first) const;

 private:
  const Checkpoint& checkpoint_;
  mutable Mutex mutex_;
  std::map<std::string, ModelFile> opened_ GUARDED_BY(mutex_);
};

// Looks up a key, and returns a source for its value without reading the value. Returns null if there is no such key.
// Throws kMalformed if the file that holds the value is truncated.
// A Store is thread-safe. It must not outlive the `Files` object that opens its files.
using Store = std::function<SourcePtr(const std::string& key)>;

}  // namespace tensormount::orbax
