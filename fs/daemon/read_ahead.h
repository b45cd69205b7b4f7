#pragma once

#include <mutex>

#include "daemon/trail.h"

namespace tensormount {

// Decodes ahead of one open file's reader, since the kernel reads ahead only 128 KiB: too little to keep a second
// core busy. It stays out of the way of random reads. Thread-safe.
class ReadAhead {
 public:
  ReadAhead(Trail& trail, Inode inode);

  void Saw(const Source& file, Extent read);

 private:
  // What to prefetch now. It may reach past the end of the file.
  Extent Advance(Extent read, uint64_t file_size);

  Trail& trail_;
  const Inode inode_;
  const std::optional<uint64_t> head_start_;  // Only if the reader came from the file before.

  std::mutex mutex_;
  uint64_t expected_ = 0;  // Where a sequential reader goes on.
  uint64_t streak_ = 0;    // How much it has read in a row.
  uint64_t requested_ = 0;
};

}  // namespace tensormount
