#pragma once

#include <optional>

#include "base/bytes.h"
#include "model/dtype.h"
#include "pack/codec/entropy.h"
#include "pack/codec/planes.h"
#include "pack_generated.h"

// How a chunk is stored that refers to no other.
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

// Chooses by the element type, which is null for other data, and by trying a sample. Deterministic.
Encoded Encode(const Bytes& bytes, const DType* dtype, Goal goal);

// About the share of their size that Encode would leave, unless they repeat themselves.
double EstimatedShare(const Bytes& bytes, const DType* dtype);

// None unless `stored`, which may be any bytes, decodes to exactly `size`. The result may use `lent`, as a Buffer does.
// The fast coding's blocks are checked if the chunk's `fast_hash` is given.
std::optional<Bytes> Decode(const Bytes& stored, Encoding encoding, size_t size,
                            std::optional<uint64_t> fast_hash = std::nullopt, uint8_t* lent = nullptr);

}  // namespace tensormount::pack
