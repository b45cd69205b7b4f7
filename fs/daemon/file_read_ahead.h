#pragma once

#include "daemon/directory_read_ahead.h"

namespace tensormount {

// Decodes ahead of one open file's readers, since the kernel reads ahead only 128 KiB: too little to keep a second
// core busy. It stays out of the way of random reads. Thread-safe.
class FileReadAhead {
 public:
  FileReadAhead(DirectoryReadAhead& directory, Inode inode);
  // For a file that has no neighbours to go on to.
  explicit FileReadAhead(uint64_t distance) : distance_(distance) {}

  // Returns whether the read carries on from those before it.
  bool Saw(const Source& file, Extent read);

 private:
  struct Step {
    bool is_sequential;
    Extent to_prefetch;  // It may reach past the end of the file.
  };

  // A loader's threads share one descriptor or mapping, and each reads on from a place of its own.
  struct Stream {
    uint64_t expected = 0;  // Where a sequential reader goes on.
    uint64_t streak = 0;    // How much it has read in a row.
    uint64_t requested = 0;
    uint64_t last_read = 0;
  };

  Step Advance(Extent read, uint64_t file_size);
  // Brings to the front the stream that `read` continues, or else a new one, and says which.
  bool Follow(Extent read) REQUIRES(mutex_);

  const uint64_t distance_;
  DirectoryReadAhead* const directory_ = nullptr;
  const Inode inode_ = 0;
  const std::optional<uint64_t> head_start_;  // Only if the reader came from the file before.

  Mutex mutex_;
  std::vector<Stream> streams_ GUARDED_BY(mutex_){1};  // The latest first.
  uint64_t reads_ GUARDED_BY(mutex_) = 0;
};

}  // namespace tensormount
