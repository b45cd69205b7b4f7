#include "daemon/read_ahead.h"

namespace tensormount {
namespace {

constexpr uint64_t kReordering = 512 * kKiB;  // The kernel's requests reach our threads slightly out of order.
constexpr uint64_t kConvincingStreak = 384 * kKiB;

}  // namespace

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
