#pragma once

#include <optional>

#include "base/bytes.h"
#include "model/dtype.h"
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
Encoded Encode(const Bytes& bytes, const DType* dtype);

// About the share of their size that Encode would leave, unless they repeat themselves.
double EstimatedShare(const Bytes& bytes, const DType* dtype);

// None unless `stored` decodes to exactly `size` bytes. The result may use `lent`, as a Buffer does.
std::optional<Bytes> Decode(const Bytes& stored, Encoding encoding, size_t size, uint8_t* lent = nullptr);

}  // namespace tensormount::pack
