#pragma once

// Assigns inode numbers to the nodes of a read-only tree.

#include <cstdint>
#include <shared_mutex>
#include <unordered_map>
#include <vector>

#include "tree/node.h"

namespace tensormount {

using InodeNumber = uint64_t;

// An inode number encodes the parent directory in its high 32 bits, and the entry's index in that directory in the low
// 32. So nothing is stored for each file, and FUSE's forget requests need no handling. Thread-safe.
class Inodes {
 public:
  static constexpr InodeNumber kRoot = 1;
  static constexpr InodeNumber kStatus = 2;  // The .status.json file, which is not part of the tree.

  // A directory, and the inode number of its first entry. Its other entries are numbered consecutively.
  struct Listing {
    DirectoryPtr directory;
    InodeNumber first;
  };

  explicit Inodes(DirectoryPtr root) : root_(std::move(root)) {}

  Node At(InodeNumber inode) const;
  // The result's `directory` is null if `inode` is a file.
  Listing List(InodeNumber inode);
  InodeNumber ParentOf(InodeNumber inode) const;
  std::string PathOf(InodeNumber inode) const;
  // The entry after `inode` in its directory, if there is one.
  std::optional<InodeNumber> Next(InodeNumber inode) const;

 private:
  struct NumberedDirectory {
    DirectoryPtr directory;
    InodeNumber inode;
  };
  NumberedDirectory ParentDirectoryOf(InodeNumber inode) const;

  DirectoryPtr root_;
  mutable std::shared_mutex mutex_;
  std::vector<NumberedDirectory> directories_;
  std::unordered_map<InodeNumber, Listing> listings_;
};

}  // namespace tensormount
