#pragma once

#include <cstdint>
#include <shared_mutex>
#include <unordered_map>
#include <vector>

#include "tree/node.h"

namespace tensormount {

using Inode = uint64_t;

// Numbers the tree for the kernel. An inode is its directory's number and its place there, so files cost no memory
// and there is nothing to forget. Thread-safe.
class Inodes {
 public:
  static constexpr Inode kRoot = 1;
  static constexpr Inode kStatus = 2;  // Not in the tree.

  // A directory, and the inode of its first entry. The others follow on.
  struct Listing {
    DirectoryPtr directory;
    Inode first;
  };

  explicit Inodes(DirectoryPtr root) : root_(std::move(root)) {}

  Node At(Inode inode) const;
  // Its directory is null if `inode` is a file.
  Listing List(Inode inode);
  Inode ParentOf(Inode inode) const;
  std::string PathOf(Inode inode) const;
  // The entry after `inode` in its directory, if there is one.
  std::optional<Inode> Next(Inode inode) const;

 private:
  struct Numbered {
    DirectoryPtr directory;
    Inode inode;
  };
  Numbered Holder(Inode inode) const;

  DirectoryPtr root_;
  mutable std::shared_mutex mutex_;
  std::vector<Numbered> directories_;
  std::unordered_map<Inode, Listing> listings_;
};

}  // namespace tensormount
