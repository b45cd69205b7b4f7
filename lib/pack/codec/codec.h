#pragma once

// Encodes and decodes self-contained chunks: those that depend on no other chunk.

#include <optional>

#include "base/bytes.h"
#include "model/dtype.h"
#include "pack/codec/goal.h"
#include "pack/codec/planes.h"
#include "pack_generated.h"

namespace tensormount::pack {

using fb::pack::Coding;

struct Encoding {
  Coding coding = Coding::Stored;
  PlaneLayout layout;
};

struct Encoded {
  Encoding encoding;
  Bytes stored;  // Never longer than the original.
};

// Compresses one chunk, choosing the coding from the element type and from trials on a sample. `dtype` is null for
// non-tensor data. The result is deterministic.
Encoded Encode(const Bytes& bytes, const DType* dtype, Goal goal);

// Estimates the ratio of compressed to original size that Encode would achieve. Uses byte entropy alone, and ignores
// repeated sequences.
double EstimatedShare(const Bytes& bytes, const DType* dtype);

// Decodes one chunk. `stored` may be untrusted. Returns nullopt unless it decodes to exactly `size` bytes. If
// `destination` is given, the result may be written to that memory instead of a new buffer. If `fast_hash`, the chunk's
// XXH3 hash, is given, each block of a Coding::Fast chunk is verified.
std::optional<Bytes> Decode(const Bytes& stored, Encoding encoding, size_t size,
                            std::optional<uint64_t> fast_hash = std::nullopt, uint8_t* destination = nullptr);

}  // namespace tensormount::pack
