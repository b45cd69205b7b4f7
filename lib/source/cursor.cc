#include "source/cursor.h"

namespace tensormount {

Cursor::Cursor(SourcePtr source, uint64_t offset) : source_(std::move(source)) { Skip(offset, "the header"); }

void Cursor::Seek(uint64_t offset) {
  if (offset > source_->size()) FailAt(source_->size(), "the file ends too early", kFetchAgain);
  offset_ = offset;
}

Extent Cursor::Skip(uint64_t size, std::string_view what) {
  RequireRoom(size, 1, what);
  return {std::exchange(offset_, offset_ + size), size};
}

std::string_view Cursor::MoveWindowAndTake(uint64_t size, std::string_view what) {
  const Extent wanted = Skip(size, what);
  // The window grows while reading is continuous, and starts small again after a jump over data.
  const uint64_t stride = wanted.offset >= window_start_ && wanted.offset <= window_start_ + window_.size()
                              ? std::clamp(2 * window_.size(), 4 * kKiB, kMiB)
                              : 4 * kKiB;
  // The window reaches 1 MiB only when parsing a long header. More of that header probably follows, so read ahead to
  // save network round trips.
  if (stride == kMiB) source_->Prefetch({wanted.offset, 3 * kMiB});
  try {
    window_ = source_->Read({wanted.offset, std::max(size, std::min(stride, source_->size() - wanted.offset))});
  } catch (const Error& failure) {
    failure.RethrowUnless(kDamage);
    window_ = source_->Read(wanted);  // The damage may lie beyond the header, so retry with only the bytes needed.
  }
  window_start_ = wanted.offset;
  return window_.text().substr(0, size);
}

void Cursor::RequireRoom(uint64_t count, uint64_t min_size, std::string_view what) const {
  if (count > remaining() / min_size) Fail("the file ends inside " + std::string(what), kFetchAgain);
}

void Cursor::FailAt(uint64_t offset, std::string_view cause, std::string_view remedy, ErrorKind kind) const {
  throw FormatError(source_->name(), offset, cause, remedy, kind);
}

}  // namespace tensormount
