#pragma once

#include <optional>

#include "base/bytes.h"
#include "model/dtype.h"
#include "pack/planes.h"
#include "pack_generated.h"

// How one chunk is stored.
namespace tensormount::pack {

using Codec = fb::pack::Codec;

struct Encoding {
  Codec codec = Codec::Stored;
  PlaneLayout layout;
};

struct Encoded {
  Encoding encoding;
  Bytes stored;  // Never longer than the original.
};

// Chooses by the element type, which is null for other data, and by trying a sample. Deterministic.
Encoded Encode(const Bytes& bytes, const DType* dtype);

// None unless `stored` decodes to exactly `size` bytes.
std::optional<Bytes> Decode(const Bytes& stored, Encoding encoding, size_t size);

}  // namespace tensormount::pack
