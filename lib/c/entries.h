#pragma once

// The files and directories that the C API returns as tensormount_entry.

#include <deque>
#include <map>

#include "base/threads.h"
#include "c/tensormount.h"
#include "tree/node.h"

namespace tensormount {

// Numbers each file or directory of a model's tree when a caller first asks for it. The entries are kept, so pointers
// to them stay valid. Thread-safe.
class Entries {
 public:
  explicit Entries(DirectoryPtr root);

  // These return null if there is no such entry.
  const tensormount_entry* Find(const Path& path);
  const tensormount_entry* At(size_t directory, size_t position);

  // Adds a directory outside the tree, which Find cannot reach. Adding the same name again returns the first entry.
  const tensormount_entry* AddDetached(const std::string& name, DirectoryPtr directory);

  SourcePtr ContentOf(size_t index);

 private:
  struct Item {
    std::string path;
    Node node;
    tensormount_entry entry{};
  };

  const Item& ItemAt(size_t index);
  const Item& Child(const Item& directory, size_t position);
  const Item& Add(std::string path, Node node);

  Mutex mutex_;
  std::deque<Item> items_ GUARDED_BY(mutex_);
  std::map<std::string_view, size_t> by_path_ GUARDED_BY(mutex_);
};

}  // namespace tensormount
