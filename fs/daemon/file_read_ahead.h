#pragma once

// Read-ahead within one open file.

#include "daemon/directory_read_ahead.h"

namespace tensormount {

// Detects sequential reads of an open file and decodes ahead of them. The kernel reads ahead only 128 KiB, which is too
// little to keep a second core busy. Random reads cause no prefetching. Thread-safe.
class FileReadAhead {
 public:
  FileReadAhead(DirectoryReadAhead& directory, InodeNumber inode);
  // Reads up to `distance` bytes ahead in this file only, and never continues into the next files of its directory.
  explicit FileReadAhead(uint64_t distance) : distance_(distance) {}

  // Records a read and prefetches what is likely to follow. Returns whether the read is sequential, meaning that it
  // starts about where an earlier read ended.
  bool RecordRead(const Source& file, Extent read);

 private:
  struct Step {
    bool is_sequential;
    Extent to_prefetch;  // It may reach past the end of the file.
  };

  // One sequence of consecutive reads. A file may have several, because a loader's threads share one descriptor or
  // mapping and each reads from its own offset.
  struct Stream {
    uint64_t expected = 0;          // The offset at which the next sequential read would start.
    uint64_t sequential_bytes = 0;  // The number of bytes read sequentially so far.
    uint64_t requested = 0;         // The offset up to which prefetching has been requested.
    uint64_t last_read = 0;         // The value of `reads_` at this stream's latest read.
  };

  Step Advance(Extent read, uint64_t file_size);
  // If `read` continues an existing stream, moves that stream to the front of `streams_` and returns true. Otherwise
  // adds a new stream at the front and returns false.
  bool Follow(Extent read) REQUIRES(mutex_);

  const uint64_t distance_;
  DirectoryReadAhead* const directory_ = nullptr;
  const InodeNumber inode_ = 0;
  // The number of bytes of this file that were prefetched before it was opened. DirectoryReadAhead does that when a
  // program opens a directory's files in order. For a file that was opened out of order, the value is nullopt.
  const std::optional<uint64_t> head_start_;

  Mutex mutex_;
  std::vector<Stream> streams_ GUARDED_BY(mutex_){1};  // Most recently read first.
  uint64_t reads_ GUARDED_BY(mutex_) = 0;
};

}  // namespace tensormount
