#include "daemon/trail.h"

namespace tensormount {
namespace {

constexpr int kMostFollowingFiles = 64;

}  // namespace

Trail::Trail(const Inodes& inodes, const Runtime& runtime)
    : inodes_(inodes), distance_(runtime.lookahead()), member_distance_(runtime.cache.memory_bytes() / 2) {}

std::optional<uint64_t> Trail::Open(Inode inode) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(last_opened_, inode) + 1 == inode) {
    return prefetched_.first > inode ? kMaxSize : prefetched_.first == inode ? prefetched_.second : 0;
  }
  last_started_ = 0;
  prefetched_ = {};
  return std::nullopt;
}

void Trail::ForEachAfter(Inode inode, uint64_t bytes, const auto& visit) const try {
  std::optional<Inode> next = inodes_.Next(inode);
  for (int count = 0; next && count < kMostFollowingFiles && bytes > 0; ++count, next = inodes_.Next(*next)) {
    const Node node = inodes_.At(*next);
    if (node.tensor == nullptr && !node.repeats_data) return;
    const uint64_t within = std::min(bytes, node.data->size());
    if (!visit(*next, *node.data, within)) return;
    bytes -= within;
  }
} catch (const Error&) {
  // What is wrong with the next file must not fail this one.
}

void Trail::PrefetchAfter(Inode inode, uint64_t bytes) {
  ForEachAfter(inode, bytes, [&](Inode next, const Source& data, uint64_t end) {
    std::unique_lock lock(mutex_);
    if (std::pair(next, end) <= prefetched_) return true;
    const uint64_t start = prefetched_.first == next ? prefetched_.second : 0;
    prefetched_ = {next, end};
    lock.unlock();
    data.Prefetch({start, end - start});
    return true;
  });
}

void Trail::StartMembersAfter(Inode inode) {
  ForEachAfter(inode, member_distance_, [&](Inode next, const Source& data, uint64_t) {
    if (data.integrity() != Integrity::kCrc32) return false;
    std::unique_lock lock(mutex_);
    if (next <= last_started_) return true;
    last_started_ = next;
    lock.unlock();
    data.Prefetch({0, 1});
    return true;
  });
}

}  // namespace tensormount
