#pragma once

// Compresses byte strings whose length the decoder already knows, choosing a coding for each string. Chunks with
// Coding::Difference or Coding::Predicted are made up of such strings.

#include "base/bytes.h"
#include "pack/codec/goal.h"

namespace tensormount::pack {

// A string that is mostly zeros is stored as two strings: a bitmask, and the non-zero bytes. The bitmask may itself be
// stored that way, and this constant limits the nesting.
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

  // Decodes the next string into `into`. Returns false if the string is malformed.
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
