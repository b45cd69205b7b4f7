#pragma once

#include <functional>

#include "pack/codec/cascade.h"
#include "pack/codec/planes.h"

// The fast coding. A chunk is cut into blocks, each with a check of its own, so that a read decodes only those that it
// touches. A block is its planes, each in a cascade that the whole chunk shares.
namespace tensormount::pack {

inline constexpr uint64_t kFastBlockSize = 32 * kKiB;

struct FastChoice {
  PlaneLayout layout;
  std::array<Cascade, 8> codes;
  // Of the chunk's size, as its sample suggests: in this coding, and with Huffman's codes for the same planes.
  double share = 0;
  double huffman_share = 0;
};
FastChoice ChooseFast(const Bytes& bytes, PlaneLayout layout);

// None if that takes more than `most_bytes`, or if a plane that was constant in the sample is not.
std::optional<Bytes> EncodeFast(ByteSpan bytes, const FastChoice& choice, size_t most_bytes);

struct FastChunk {
  // The blocks that hold `part` of it.
  Extent BlocksOver(Extent part) const;
  // Decodes a run of whole blocks. False if they are malformed or fail their checks, and then `out` holds anything.
  bool Decode(Extent blocks, uint8_t* out) const;

  std::function<Bytes(Extent)> read_stored;
  uint64_t stored_size = 0;
  uint64_t size = 0;
  PlaneLayout layout;
  std::optional<uint64_t> fast_hash;  // Of all of it, which seeds each block's. With none, nothing is checked.
};

}  // namespace tensormount::pack
