#include "daemon/read_ahead.h"

namespace tensormount {
namespace {

constexpr uint64_t kReordering = 512 * kKiB;  // The kernel's requests reach our threads slightly out of order.
constexpr uint64_t kConvincingStreak = 384 * kKiB;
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

ReadAhead::ReadAhead(Trail& trail, Inode inode) : trail_(trail), inode_(inode), head_start_(trail.Open(inode)) {}

void ReadAhead::Saw(const Source& file, Extent read) {
  const Extent wanted = Advance(read, file.size());
  file.Prefetch(wanted.Overlap({head_start_.value_or(0), kMaxSize}));
  if (!head_start_) return;
  if (read.offset == 0) trail_.StartMembersAfter(inode_);
  if (wanted.size > 0 && wanted.end() > file.size()) trail_.PrefetchAfter(inode_, wanted.end() - file.size());
}

Extent ReadAhead::Advance(Extent read, uint64_t file_size) {
  const std::lock_guard lock(mutex_);
  const bool continues = read.offset <= expected_ + kReordering && read.end() + kReordering >= expected_;
  streak_ = continues ? streak_ + read.size : 0;
  expected_ = continues ? std::max(expected_, read.end()) : read.end();
  if (!continues) requested_ = 0;
  const bool carries_on = head_start_ && expected_ == streak_;
  if (!carries_on && streak_ < std::min(kConvincingStreak, file_size)) return {};
  const uint64_t ahead = carries_on ? trail_.distance() : std::min(trail_.distance(), 8 * streak_);
  // In few large steps, since each wakes the decoding threads.
  const uint64_t from = std::max(requested_, expected_);
  if (from - expected_ > ahead / 2) return {};
  requested_ = expected_ + ahead;
  return {from, requested_ - from};
}

}  // namespace tensormount
