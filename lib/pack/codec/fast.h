#pragma once

// Coding::Fast. A chunk is cut into blocks with separate checksums, so that a read decodes only the blocks it touches.
// Each block is split into byte planes (planes.h). Each plane is compressed with a cascade code (cascade.h), and all
// blocks of the chunk use the same code for that plane.

#include <functional>

#include "pack/codec/cascade.h"
#include "pack/codec/planes.h"

namespace tensormount::pack {

inline constexpr uint64_t kFastBlockSize = 32 * kKiB;

struct FastChoice {
  PlaneLayout layout;
  std::array<Cascade, 8> codes;
  // Two estimates, from a sample, of compressed size over original size: `share` with Coding::Fast, and `huffman_share`
  // with Huffman-coded byte planes.
  double share = 0;
  double huffman_share = 0;
};
FastChoice ChooseFast(const Bytes& bytes, PlaneLayout layout);

// Encodes `bytes` with the codes in `choice`. Returns nullopt if the result would exceed `max_bytes`. Also returns
// nullopt if a byte plane was constant in the sample that ChooseFast saw, but is not constant in `bytes`.
std::optional<Bytes> EncodeFast(ByteSpan bytes, const FastChoice& choice, size_t max_bytes);

struct FastChunk {
  // Rounds `part` of the decoded chunk outward to block boundaries.
  Extent BlocksOver(Extent part) const;
  // Decodes a run of whole blocks. Returns false if any is malformed or fails its checksum, leaving `out` unspecified.
  bool Decode(Extent blocks, uint8_t* out) const;

  std::function<Bytes(Extent)> read_stored;
  uint64_t stored_size = 0;
  uint64_t size = 0;
  PlaneLayout layout;
  // The whole chunk's hash, which seeds each block's hash. If absent, blocks are not verified.
  std::optional<uint64_t> fast_hash;
};

}  // namespace tensormount::pack
