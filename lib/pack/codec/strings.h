#pragma once

#include "pack/codec/entropy.h"

// Strings of bytes whose length the reader knows, each in the coding that suits it. Differences and predicted chunks
// are made of them.
namespace tensormount::pack {

inline constexpr int kMostMasks = 4;

// Appends strings to a buffer that has room for them: none grows by more than one byte.
class StringWriter {
 public:
  StringWriter(uint8_t* out, Goal goal) : out_(out), goal_(goal) {}
  uint8_t* end() const { return out_; }

  void Write(const Bytes& bytes, int masks_left = kMostMasks);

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
  bool Read(MutableByteSpan into, int masks_left = kMostMasks);

 private:
  bool ReadRaw(MutableByteSpan into);
  bool ReadConstant(MutableByteSpan into);
  bool ReadZstd(MutableByteSpan into);
  bool ReadCascade(MutableByteSpan into);
  bool ReadMasked(MutableByteSpan into, int masks_left);

  ByteSpan rest_;
};

}  // namespace tensormount::pack
