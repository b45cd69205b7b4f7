#include "daemon/read_ahead.h"

namespace tensormount {
namespace {

constexpr uint64_t kReordering = 512 * kKiB;  // The kernel's requests reach our threads slightly out of order.
constexpr uint64_t kConvincingStreak = 384 * kKiB;
constexpr int kMostFollowingFiles = 32;

}  // namespace

void ReadAhead::Saw(const Source& file, Extent read) {
  const Extent wanted = Advance(read, file.size());
  // A zip member is checked whole at its first byte, so the other cores should be at the next members already.
  if (goes_in_order_ && read.offset == 0) PrefetchFollowing({0, 2 * distance_}, 1);
  file.Prefetch(wanted);
  const Extent beyond = wanted.Overlap({file.size(), kMaxSize});
  if (goes_in_order_ && beyond.size > 0) PrefetchFollowing({beyond.offset - file.size(), beyond.size}, kMaxSize);
}

Extent ReadAhead::Advance(Extent read, uint64_t file_size) {
  const std::lock_guard lock(mutex_);
  const bool continues = read.offset <= expected_ + kReordering && read.end() + kReordering >= expected_;
  streak_ = continues ? streak_ + read.size : 0;
  expected_ = continues ? std::max(expected_, read.end()) : read.end();
  if (!continues) requested_ = 0;
  const bool carries_on = goes_in_order_ && expected_ == streak_;
  if (!carries_on && streak_ < std::min(kConvincingStreak, file_size)) return {};
  const uint64_t from = std::max(requested_, expected_);
  requested_ = std::max(from, (expected_ + (carries_on ? distance_ : std::min(distance_, 8 * streak_))) / kMiB * kMiB);
  return {from, requested_ - from};
}

void ReadAhead::PrefetchFollowing(Extent beyond, uint64_t most_of_each) const try {
  uint64_t start = 0;
  std::optional<Inode> next = inodes_.Next(inode_);
  for (int count = 0; next && count < kMostFollowingFiles && start < beyond.end();
       ++count, next = inodes_.Next(*next)) {
    const Node node = inodes_.At(*next);
    if (node.tensor == nullptr && !node.repeats_data) return;
    const Extent part = beyond.Overlap({start, node.data->size()});
    node.data->Prefetch({part.offset - start, std::min(part.size, most_of_each)});
    start += node.data->size();
  }
} catch (const Error&) {
  // What is wrong with the next file must not fail this one.
}

}  // namespace tensormount
