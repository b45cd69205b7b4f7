#pragma once

// Compresses byte strings whose length the reader already knows, choosing a coding for each. Deltas and predicted
// chunks are stored as sequences of these strings.

#include "base/bytes.h"
#include "pack/codec/goal.h"

namespace tensormount::pack {

// A sparse string is stored as a bitmask and its non-zero bytes. This limits how deeply such strings may nest.
inline constexpr int kMaxMasks = 4;

// Appends encoded strings to a buffer, which must be large enough. Encoding adds at most one byte to each string.
class StringWriter {
 public:
  StringWriter(uint8_t* out, Goal goal) : out_(out), goal_(goal) {}
  uint8_t* end() const { return out_; }

  void Write(const Bytes& bytes, int masks_left = kMaxMasks);

 private:
  void Put(uint8_t tag, ByteSpan content);
  bool WriteMasked(const Bytes& bytes, int masks_left);
  bool WriteCascade(const Bytes& bytes);
  bool WriteZstd(ByteSpan bytes);

  uint8_t* out_;
  const Goal goal_;
};

class StringReader {
 public:
  explicit StringReader(ByteSpan stored) : rest_(stored) {}
  ByteSpan rest() const { return rest_; }

  // False if the next string is malformed.
  bool Read(MutableByteSpan into, int masks_left = kMaxMasks);

 private:
  bool ReadRaw(MutableByteSpan into);
  bool ReadConstant(MutableByteSpan into);
  bool ReadZstd(MutableByteSpan into);
  bool ReadCascade(MutableByteSpan into);
  bool ReadMasked(MutableByteSpan into, int masks_left);

  ByteSpan rest_;
};

}  // namespace tensormount::pack
