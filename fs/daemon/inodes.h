#pragma once

// Assigns inode numbers to the nodes of a read-only tree.

#include <cstdint>
#include <shared_mutex>
#include <unordered_map>
#include <vector>

#include "tree/node.h"

namespace tensormount {

using Inode = uint64_t;

// An inode number combines the number of the parent directory with the entry's index in it. So files take no memory,
// and FUSE's forget requests need no handling. Thread-safe.
class Inodes {
 public:
  static constexpr Inode kRoot = 1;
  static constexpr Inode kStatus = 2;  // The .status.json file, which is not part of the tree.

  // A directory, and the inode number of its first entry. Its other entries are numbered consecutively.
  struct Listing {
    DirectoryPtr directory;
    Inode first;
  };

  explicit Inodes(DirectoryPtr root) : root_(std::move(root)) {}

  Node At(Inode inode) const;
  // The result's `directory` is null if `inode` is a file.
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
