#pragma once

#include "daemon/directory_read_ahead.h"

namespace tensormount {

// Decodes ahead of one open file's reader, since the kernel reads ahead only 128 KiB: too little to keep a second
// core busy. It stays out of the way of random reads. Thread-safe.
class FileReadAhead {
 public:
  FileReadAhead(DirectoryReadAhead& directory, Inode inode);

  // Returns whether the read carries on from those before it.
  bool Saw(const Source& file, Extent read);

 private:
  struct Step {
    bool is_sequential;
    Extent to_prefetch;  // It may reach past the end of the file.
  };

  Step Advance(Extent read, uint64_t file_size);

  DirectoryReadAhead& directory_;
  const Inode inode_;
  const std::optional<uint64_t> head_start_;  // Only if the reader came from the file before.

  Mutex mutex_;
  uint64_t expected_ GUARDED_BY(mutex_) = 0;  // Where a sequential reader goes on.
  uint64_t streak_ GUARDED_BY(mutex_) = 0;    // How much it has read in a row.
  uint64_t requested_ GUARDED_BY(mutex_) = 0;
};

}  // namespace tensormount
