#pragma once

// Coding::Fast. A chunk is cut into blocks with separate checksums, so that a read decodes only the blocks it touches.
// Each block is split into byte planes, and each plane uses a cascade code (cascade.h) shared by the whole chunk.

#include <functional>

#include "pack/codec/cascade.h"
#include "pack/codec/planes.h"

namespace tensormount::pack {

inline constexpr uint64_t kFastBlockSize = 32 * kKiB;

struct FastChoice {
  PlaneLayout layout;
  std::array<Cascade, 8> codes;
  // Ratios of compressed to original size, estimated from a sample: with this coding, and with Huffman-coded planes.
  double share = 0;
  double huffman_share = 0;
};
FastChoice ChooseFast(const Bytes& bytes, PlaneLayout layout);

// Returns nullopt if the result would exceed `max_bytes`, or if a plane was constant in the sample but not in `bytes`.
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
