#include "daemon/file_read_ahead.h"

namespace tensormount {
namespace {

constexpr uint64_t kReordering = 512 * kKiB;  // The kernel's requests reach our threads slightly out of order.
constexpr uint64_t kConvincingStreak = 384 * kKiB;
constexpr uint64_t kLargestStep = 4 * kMiB;

}  // namespace

FileReadAhead::FileReadAhead(DirectoryReadAhead& directory, Inode inode)
    : directory_(directory), inode_(inode), head_start_(directory.Open(inode)) {}

bool FileReadAhead::Saw(const Source& file, Extent read) {
  const auto [is_sequential, wanted] = Advance(read, file.size());
  file.Prefetch(wanted.Overlap({head_start_.value_or(0), kMaxSize}));
  if (!head_start_) return is_sequential;
  if (read.offset == 0) directory_.StartMembersAfter(inode_);
  if (wanted.size > 0 && wanted.end() > file.size()) directory_.PrefetchAfter(inode_, wanted.end() - file.size());
  return is_sequential;
}

FileReadAhead::Step FileReadAhead::Advance(Extent read, uint64_t file_size) {
  const Lock lock(mutex_);
  const bool continues = read.offset <= expected_ + kReordering && read.end() + kReordering >= expected_;
  streak_ = continues ? streak_ + read.size : 0;
  expected_ = continues ? std::max(expected_, read.end()) : read.end();
  if (!continues) requested_ = 0;
  const bool carries_on = head_start_ && expected_ == streak_;
  if (!carries_on && streak_ < std::min(kConvincingStreak, file_size)) return {continues};
  const uint64_t ahead = carries_on ? directory_.distance() : std::min(directory_.distance(), 8 * streak_);
  // In few large steps, since each wakes the decoding threads.
  const uint64_t from = std::max(requested_, expected_);
  if (from - expected_ > ahead - std::min(ahead / 2, kLargestStep)) return {continues};
  requested_ = expected_ + ahead;
  return {continues, {from, requested_ - from}};
}

}  // namespace tensormount
