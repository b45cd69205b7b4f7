#pragma once

#include <functional>
#include <optional>

#include "source/decoder.h"

namespace tensormount {

// Large, and denser than any real weights. Only a model of zeros and a decompression bomb are.
inline bool IsBombLike(uint64_t size, uint64_t stored_size) { return size > 128 * kMiB && size / 100 > stored_size; }

// `what` names the part of `file` that expands.
[[noreturn]] void RefuseBomb(const Source& file, std::string_view what);

// How many bytes a stream's own header accounts for. It is given the stream's start and then zeros, and may throw.
using Claim = std::function<uint64_t(const SourcePtr& padded_start)>;

// Watches a pass over a stream of unknown size. Once the stream is bomb-like, it may go only as far as it claims to.
class BombGuard {
 public:
  // Without a `claim`, it may not become bomb-like at all.
  BombGuard(const Compressed& stream, const Claim& claim) : stream_(stream), claim_(claim) {}

  // Throws if `decoder`, having made `size` bytes, should not go on.
  void Check(const Decoder& decoder, uint64_t size);

 private:
  uint64_t AskClaim() const;

  const Compressed& stream_;
  const Claim& claim_;
  std::optional<uint64_t> claimed_;
};

}  // namespace tensormount
