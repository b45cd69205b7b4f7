#pragma once

// Protection against decompression bombs.

#include <functional>
#include <optional>

#include "source/decoder.h"

namespace tensormount {

// Whether data is large and compresses far better than real weights do. Only zeros or a decompression bomb would.
inline bool IsBombLike(uint64_t size, uint64_t stored_size) { return size > 128 * kMiB && size / 100 > stored_size; }

// Throws an error which says that `what`, a part of `file`, expands like a decompression bomb.
[[noreturn]] void RefuseBomb(const Source& file, std::string_view what);

// Parses the header of the file inside a compressed stream, and returns the file size that the header implies. The
// argument holds the first decompressed bytes, followed by zeros. The function may throw.
using ReadDeclaredSize = std::function<uint64_t(const SourcePtr& padded_start)>;

// Watches the decompression of a stream of unknown size. Once the stream looks like a decompression bomb, it may grow
// only to the size that the header of the decompressed file declares.
class BombGuard {
 public:
  // Without a `read_declared_size`, any stream that looks like a bomb is refused.
  BombGuard(const Compressed& stream, const ReadDeclaredSize& read_declared_size)
      : stream_(stream), read_declared_size_(read_declared_size) {}

  // Throws if `decoder`, which has produced `size` bytes so far, should be stopped.
  void Check(const Decoder& decoder, uint64_t size);

 private:
  uint64_t FindDeclaredSize() const;

  const Compressed& stream_;
  const ReadDeclaredSize& read_declared_size_;
  std::optional<uint64_t> declared_size_;
};

}  // namespace tensormount
