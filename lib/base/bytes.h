#pragma once

// Shared immutable bytes, and the buffers that produce them.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/numbers.h"

namespace tensormount {

using ByteSpan = std::span<const uint8_t>;
using MutableByteSpan = std::span<uint8_t>;

inline ByteSpan AsBytes(std::string_view text) { return {reinterpret_cast<const uint8_t*>(text.data()), text.size()}; }
inline std::string_view AsText(ByteSpan bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

// Immutable bytes in memory. Copying the object or calling Part shares the memory, and copies no bytes.
class Bytes {
 public:
  Bytes() = default;
  Bytes(std::shared_ptr<const uint8_t> data, size_t size) : data_(std::move(data)), size_(size) {}
  explicit Bytes(std::string text);

  const uint8_t* data() const { return data_.get(); }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  ByteSpan span() const { return {data(), size_}; }
  std::string_view text() const { return AsText(span()); }
  Bytes Part(Extent extent) const {
    Bytes part({data_, data() + extent.offset}, extent.size);
    part.is_part_ = is_part_ || extent.size < size_;
    return part;
  }
  // Returns the same bytes. If they are a slice of a larger buffer, they are copied so that the buffer can be freed.
  Bytes Compacted() &&;

 private:
  std::shared_ptr<const uint8_t> data_;
  size_t size_ = 0;
  bool is_part_ = false;
};

// Uninitialised memory to fill and then share. Large buffers are recycled, because the page fault on newly mapped
// memory takes longer than decoding a page of data.
class Buffer {
 public:
  // If `destination` is given, the buffer uses that memory, which must outlive every Bytes shared from it.
  explicit Buffer(size_t size, uint8_t* destination = nullptr);

  uint8_t* data() const { return data_.get(); }
  size_t size() const { return size_; }
  MutableByteSpan span() const { return {data(), size_}; }

  Bytes Share() && { return {std::move(data_), size_}; }
  // Shares the first `size` bytes without keeping the rest allocated.
  Bytes ShareFirst(size_t size) &&;

  // The memory that a buffer of `size` bytes occupies.
  static size_t Footprint(size_t size);

 private:
  std::shared_ptr<uint8_t> data_;
  size_t size_;
};

Bytes CopyOf(ByteSpan bytes);

// Returns `size` bytes of zeros. A page takes physical memory only once it is written to.
std::shared_ptr<uint8_t> ZeroPages(size_t size);
// Faults in newly mapped memory that is about to be filled. One system call costs less than a fault for each page.
void FaultIn(MutableByteSpan memory);
// Asks the kernel to use huge pages for newly mapped memory that will be filled from front to back. A huge page costs a
// third as much to fault in as the same memory in small pages.
void PreferHugePages(void* start, size_t size);

}  // namespace tensormount
