#pragma once

// Protection against decompression bombs.

#include <functional>
#include <optional>

#include "source/decoder.h"

namespace tensormount {

// Whether the data is large and compresses far better than real weights do. Such data is either mostly zeros or a
// decompression bomb.
inline bool IsBombLike(uint64_t size, uint64_t stored_size) { return size > 128 * kMiB && size / 100 > stored_size; }

// Throws an error which says that `what`, a part of `file`, expands like a decompression bomb.
[[noreturn]] void RefuseBomb(const Source& file, std::string_view what);

// A callback that parses a model file's header, and returns the file size that the header implies. `padded_start` holds
// the first bytes of the decompressed file, followed by zeros. The callback may throw.
using ReadDeclaredSize = std::function<uint64_t(const SourcePtr& padded_start)>;

// Guards the decompression of a stream of unknown size. If the stream starts to look like a decompression bomb, the
// guard reads the header of the model file inside. The header implies a file size, and that size then limits the
// output.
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
