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

  // Records that `inode` was opened. If it directly follows the previously opened file, returns how many of its bytes
  // have been prefetched (kMaxSize for all). Otherwise returns nullopt.
  std::optional<uint64_t> Open(InodeNumber inode);
  // Prefetches the first `bytes` of the files after `inode`.
  void PrefetchAfter(InodeNumber inode, uint64_t bytes);
  // Starts decoding the zip members after `inode`. Reading a member's first byte checks the CRC of the whole member, so
  // other cores should begin that work well before the reader arrives.
  void StartMembersAfter(InodeNumber inode);

 private:
  // For each file in the `bytes` that follow `inode`, calls visit(its inode, its data, how many of its bytes are in
  // that range). Stops when `visit` returns false.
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
