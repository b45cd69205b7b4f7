#pragma once

#include "daemon/inodes.h"
#include "source/runtime.h"

namespace tensormount {

// Follows a reader who goes from one tensor to the next, and decodes ahead into those after. One for a mount.
// Thread-safe.
class DirectoryReadAhead {
 public:
  DirectoryReadAhead(const Inodes& inodes, const Runtime& runtime);

  uint64_t distance() const { return distance_; }

  // How much of the file has been prefetched already, if it comes after the one opened last.
  std::optional<uint64_t> Open(Inode inode);
  // Prefetches the first `bytes` of the files after `inode`.
  void PrefetchAfter(Inode inode, uint64_t bytes);
  // A zip member is checked whole at its first byte, so the other cores should be well into the next members by then.
  void StartMembersAfter(Inode inode);

 private:
  // Calls visit(inode, its data, how many of its bytes are within `bytes`) until that returns false.
  void ForEachAfter(Inode inode, uint64_t bytes, const auto& visit) const;

  const Inodes& inodes_;
  const uint64_t distance_;
  const uint64_t member_distance_;

  Mutex mutex_;
  Inode last_opened_ GUARDED_BY(mutex_) = 0;
  Inode last_started_ GUARDED_BY(mutex_) = 0;
  std::pair<Inode, uint64_t> prefetched_ GUARDED_BY(mutex_);  // Up to this offset in this file.
};

}  // namespace tensormount
