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

// Chooses a coding from the element type and from trials on a sample. `dtype` is null for non-tensor data.
// Deterministic.
Encoded Encode(const Bytes& bytes, const DType* dtype, Goal goal);

// Estimates Encode's ratio of compressed to original size from byte entropy alone, ignoring repeated sequences.
double EstimatedShare(const Bytes& bytes, const DType* dtype);

// `stored` may be untrusted. Returns nullopt unless it decodes to exactly `size` bytes. The result may use the caller's
// memory at `destination` (see Buffer). For Coding::Fast, each block is verified if the chunk's `fast_hash` is given.
std::optional<Bytes> Decode(const Bytes& stored, Encoding encoding, size_t size,
                            std::optional<uint64_t> fast_hash = std::nullopt, uint8_t* destination = nullptr);

}  // namespace tensormount::pack
