#include "daemon/directory_read_ahead.h"

namespace tensormount {
namespace {

constexpr int kMaxFollowingFiles = 64;

}  // namespace

DirectoryReadAhead::DirectoryReadAhead(const Inodes& inodes, const Runtime& runtime)
    : inodes_(inodes), distance_(runtime.lookahead()), member_distance_(runtime.cache.memory_bytes() / 2) {}

std::optional<uint64_t> DirectoryReadAhead::Open(InodeNumber inode) {
  const Lock lock(mutex_);
  const InodeNumber previous = std::exchange(last_opened_, inode);
  if (previous + 1 == inode) {
    if (prefetched_.first > inode) return kMaxSize;
    return prefetched_.first == inode ? prefetched_.second : 0;
  }
  last_started_ = 0;
  prefetched_ = {};
  return std::nullopt;
}

void DirectoryReadAhead::ForEachAfter(InodeNumber inode, uint64_t bytes, const auto& visit) const try {
  std::optional<InodeNumber> next = inodes_.Next(inode);
  for (int count = 0; next && count < kMaxFollowingFiles && bytes > 0; ++count, next = inodes_.Next(*next)) {
    const Node node = inodes_.At(*next);
    if (node.tensor == nullptr && !node.repeats_data) return;
    const uint64_t within = std::min(bytes, node.data->size());
    if (!visit(*next, *node.data, within)) return;
    bytes -= within;
  }
} catch (const Error&) {
  // A failure to prefetch a later file must not fail the read of this one.
}

void DirectoryReadAhead::PrefetchAfter(InodeNumber inode, uint64_t bytes) {
  ForEachAfter(inode, bytes, [&](InodeNumber next, const Source& data, uint64_t end) {
    uint64_t start = 0;
    {
      const Lock lock(mutex_);
      if (std::pair(next, end) <= prefetched_) return true;
      if (prefetched_.first == next) start = prefetched_.second;
      prefetched_ = {next, end};
    }
    data.Prefetch({start, end - start});
    return true;
  });
}

void DirectoryReadAhead::StartMembersAfter(InodeNumber inode) {
  ForEachAfter(inode, member_distance_, [&](InodeNumber next, const Source& data, uint64_t) {
    if (data.integrity() != Integrity::kCrc32) return false;
    {
      const Lock lock(mutex_);
      if (next <= last_started_) return true;
      last_started_ = next;
    }
    data.Prefetch({0, 1});
    return true;
  });
}

}  // namespace tensormount
