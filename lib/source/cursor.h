#pragma once

// Bounds-checked parsing of untrusted bytes.

#include <string>
#include <string_view>

#include "source/source.h"

namespace tensormount {

// Parses untrusted bytes from front to back, and throws kMalformed on a read past the end. It buffers a window at a
// time, and skipping a range reads nothing.
// Each `what` argument completes the error message "the file ends inside ...".
class Cursor {
 public:
  explicit Cursor(SourcePtr source, uint64_t offset = 0);

  uint64_t offset() const { return offset_; }
  uint64_t remaining() const { return source_->size() - offset_; }
  const SourcePtr& source() const { return source_; }
  void set_byte_order(std::endian order) { order_ = order; }

  void Seek(uint64_t offset);
  // Steps over `size` bytes without reading them, and returns their range.
  Extent Skip(uint64_t size, std::string_view what);
  // Returns the next `size` bytes. They stay valid until the next call on this cursor.
  std::string_view Take(uint64_t size, std::string_view what) {
    const uint64_t at = offset_ - window_start_;
    if (at > window_.size() || size > window_.size() - at) return MoveWindowAndTake(size, what);
    offset_ += size;
    return {window_.text().data() + at, size};
  }

  template <typename T>
  T Read(std::string_view what) {
    return Load<T>(Take(sizeof(T), what).data(), order_);
  }

  // Throws if the rest of the file is too short for `count` records of at least `min_size` bytes each.
  void RequireRoom(uint64_t count, uint64_t min_size, std::string_view what) const;

  [[noreturn]] void Fail(std::string_view cause, std::string_view remedy = kExportAgain) const {
    FailAt(offset_, cause, remedy);
  }
  [[noreturn]] void FailAt(uint64_t offset, std::string_view cause, std::string_view remedy = kExportAgain,
                           ErrorKind kind = kMalformed) const;

 private:
  std::string_view MoveWindowAndTake(uint64_t size, std::string_view what);

  SourcePtr source_;
  uint64_t offset_ = 0;
  std::endian order_ = std::endian::little;
  Bytes window_;
  uint64_t window_start_ = 0;
};

}  // namespace tensormount
