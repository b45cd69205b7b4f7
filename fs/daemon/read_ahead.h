#pragma once

#include <mutex>

#include "daemon/inodes.h"

namespace tensormount {

// Decodes ahead of one open file's reader, since the kernel reads ahead only 128 KiB: too little to keep a second
// core busy. It follows a stream on into the next tensors, and stays out of the way of random reads. Thread-safe.
class ReadAhead {
 public:
  ReadAhead(const Inodes& inodes, Inode inode, uint64_t distance)
      : inodes_(inodes), inode_(inode), distance_(distance) {}

  void Saw(const Source& file, Extent read);

 private:
  // What to prefetch now. It may reach past the end of the file.
  Extent Advance(Extent read, uint64_t file_size);
  void PrefetchFollowing(Extent beyond) const;

  const Inodes& inodes_;
  const Inode inode_;
  const uint64_t distance_;
  std::mutex mutex_;
  uint64_t expected_ = 0;  // Where a sequential reader goes on.
  uint64_t streak_ = 0;    // How much it has read in a row.
  uint64_t requested_ = 0;
};

}  // namespace tensormount
