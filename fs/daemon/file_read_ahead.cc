#include "daemon/file_read_ahead.h"

namespace tensormount {
namespace {

constexpr uint64_t kReorderTolerance = 512 * kKiB;  // The kernel's requests reach our threads slightly out of order.
// A read still counts as sequential if it skips forward by up to this much. Some loaders skip like this, because they
// first read only the start of each tensor. The limit is low enough that such a loader still touches at least half of
// the prefetched blocks.
constexpr uint64_t kLongestSkip = 2 * kMiB;
// A stream counts as sequential once it has read this many bytes in a row.
constexpr uint64_t kMinSequentialBytes = 384 * kKiB;
constexpr uint64_t kLargestStep = 4 * kMiB;
constexpr size_t kMaxStreams = 64;
constexpr uint64_t kStreamExpiryReads = 256;

}  // namespace

FileReadAhead::FileReadAhead(DirectoryReadAhead& directory, InodeNumber inode)
    : distance_(directory.distance()), directory_(&directory), inode_(inode), head_start_(directory.Open(inode)) {}

bool FileReadAhead::RecordRead(const Source& file, Extent read) {
  const auto [is_sequential, wanted] = Advance(read, file.size());
  file.Prefetch(wanted.Overlap({head_start_.value_or(0), kMaxSize}));
  if (!head_start_) return is_sequential;
  if (read.offset == 0) directory_->StartMembersAfter(inode_);
  if (wanted.size > 0 && wanted.end() > file.size()) directory_->PrefetchAfter(inode_, wanted.end() - file.size());
  return is_sequential;
}

bool FileReadAhead::Follow(Extent read) {
  const Stream* latest = streams_.data();
  const auto found = std::ranges::find_if(streams_, [&](const Stream& stream) {
    // A random read often lands near one of the many earlier reads by chance, but seldom exactly at its end. So require
    // an exact match, unless the stream is the most recent one or has already proved sequential.
    if (&stream != latest && stream.sequential_bytes < kMinSequentialBytes) return read.offset == stream.expected;
    return read.offset <= stream.expected + kLongestSkip && read.end() + kReorderTolerance >= stream.expected;
  });
  const bool continues = found != streams_.end();
  if (continues) {
    std::rotate(streams_.begin(), found, found + 1);
  } else {
    streams_.insert(streams_.begin(), Stream());
  }
  streams_.front().last_read = ++reads_;
  if (streams_.size() > kMaxStreams || streams_.back().last_read + kStreamExpiryReads < reads_) streams_.pop_back();
  return continues;
}

FileReadAhead::Step FileReadAhead::Advance(Extent read, uint64_t file_size) {
  const Lock lock(mutex_);
  const bool continues = Follow(read);
  auto& [expected, sequential_bytes, requested, last_read] = streams_.front();
  sequential_bytes += continues ? read.size : 0;
  expected = std::max(expected, read.end());
  const bool continues_previous_file = head_start_ && expected == sequential_bytes;
  if (!continues_previous_file && sequential_bytes < std::min(kMinSequentialBytes, file_size)) return {continues};
  const auto others = std::count_if(streams_.begin() + 1, streams_.end(), [](const Stream& stream) {
    return stream.sequential_bytes >= kMinSequentialBytes;
  });
  const uint64_t share = distance_ / (1 + others);
  const uint64_t ahead = continues_previous_file ? share : std::min(share, 8 * sequential_bytes);
  // Prefetch in a few large steps, since each step wakes the decoding threads.
  const uint64_t from = std::max(requested, expected);
  if (from - expected > ahead - std::min(ahead / 2, kLargestStep)) return {continues};
  requested = expected + ahead;
  return {continues, {from, requested - from}};
}

}  // namespace tensormount
