#pragma once

// Read-ahead across files, for a program that reads a directory's tensors in order.

#include "daemon/inodes.h"
#include "source/runtime.h"

namespace tensormount {

// Detects that files are being opened in directory order, and decodes the following files ahead of time. Each mount has
// one instance. Thread-safe.
class DirectoryReadAhead {
 public:
  DirectoryReadAhead(const Inodes& inodes, const Runtime& runtime);

  uint64_t distance() const { return distance_; }

  // Records that `inode` was opened. If the previously opened file comes just before `inode` in the same directory,
  // returns the number of bytes of `inode` already prefetched (kMaxSize means all). Otherwise returns nullopt.
  std::optional<uint64_t> Open(InodeNumber inode);
  // Prefetches the files that follow `inode` in its directory, up to `bytes` bytes in total.
  void PrefetchAfter(InodeNumber inode, uint64_t bytes);
  // Starts decoding the files after `inode` that have a CRC-32, such as tensors in a zip archive. The first read of
  // such a file must check the CRC of the whole file, so other cores should begin that work well before the reader
  // arrives.
  void StartMembersAfter(InodeNumber inode);

 private:
  // Visits the files that follow `inode` in its directory, up to `bytes` bytes in total. Calls visit(inode, data, size)
  // for each, where `size` is how much of the file fits in that total. Stops when `visit` returns false.
  void ForEachAfter(InodeNumber inode, uint64_t bytes, const auto& visit) const;

  const Inodes& inodes_;
  const uint64_t distance_;
  const uint64_t member_distance_;

  Mutex mutex_;
  InodeNumber last_opened_ GUARDED_BY(mutex_) = 0;
  InodeNumber last_started_ GUARDED_BY(mutex_) = 0;
  std::pair<InodeNumber, uint64_t> prefetched_ GUARDED_BY(mutex_);  // Prefetching has reached this file and offset.
};

}  // namespace tensormount
