#pragma once

#include <map>

#include "base/mutex.h"
#include "formats/checkpoint/checkpoint.h"

// Orbax keeps its arrays in a key-value store: a folder with a file for each key, or an OCDBT database.
namespace tensormount::orbax {

// The files of a checkpoint that have been asked for, each opened once. Thread-safe.
class Files {
 public:
  explicit Files(const Checkpoint& checkpoint) : checkpoint_(checkpoint) {}

  // Throws if it is missing.
  SourcePtr Open(const std::string& name);
  // Null if it is missing.
  SourcePtr Find(const std::string& name);
  // By name, but for `first`.
  std::vector<ModelFile> Opened(const std::string& first) const;

 private:
  const Checkpoint& checkpoint_;
  mutable Mutex mutex_;
  std::map<std::string, ModelFile> opened_ GUARDED_BY(mutex_);
};

// A key's value, unread, or null if there is no such key. Throws kMalformed if the value's file is cut short. Any
// thread may call it, while the `Files` that it was made with exist.
using Store = std::function<SourcePtr(const std::string& key)>;

}  // namespace tensormount::orbax
