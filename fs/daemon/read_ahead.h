#pragma once

#include <atomic>
#include <mutex>

#include "daemon/inodes.h"

namespace tensormount {

// Decodes ahead of one open file's reader, since the kernel reads ahead only 128 KiB: too little to keep a second
// core busy. It stays out of the way of random reads. Once a reader has gone from one tensor to the next, it follows on
// into those after. Thread-safe.
class ReadAhead {
 public:
  // `last_opened` is shared by the mount.
  ReadAhead(const Inodes& inodes, Inode inode, uint64_t distance, std::atomic<Inode>& last_opened)
      : inodes_(inodes), inode_(inode), distance_(distance), goes_in_order_(last_opened.exchange(inode) + 1 == inode) {}

  void Saw(const Source& file, Extent read);

 private:
  // What to prefetch now. It may reach past the end of the file.
  Extent Advance(Extent read, uint64_t file_size);
  void PrefetchFollowing(Extent beyond, uint64_t most_of_each) const;

  const Inodes& inodes_;
  const Inode inode_;
  const uint64_t distance_;
  const bool goes_in_order_;
  std::mutex mutex_;
  uint64_t expected_ = 0;  // Where a sequential reader goes on.
  uint64_t streak_ = 0;    // How much it has read in a row.
  uint64_t requested_ = 0;
};

}  // namespace tensormount
