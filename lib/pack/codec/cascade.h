#pragma once

// A "cascade" is a prefix code for bytes that is stored level by level, so that SIMD decodes 32 bytes at a time where
// Huffman decodes one. Each level uses 1, 2 or 4 bits for a symbol. The all-ones code is an escape, which defers the
// symbol to the next level, and every other code stands for a value. docs/pack-format.md has the layout.

#include <array>
#include <optional>
#include <utility>

#include "base/bytes.h"

namespace tensormount::pack {

struct Cascade {
  static constexpr size_t kMaxLevels = 12;
  static constexpr size_t kMaxBytes = 1 + 16 * kMaxLevels;

  struct Level {
    bool is_last() const { return bits == 0 || bits == 8; }
    uint8_t escape() const { return (1 << bits) - 1; }
    size_t value_count() const { return bits == 0 ? 1 : bits == 8 ? 0 : escape(); }

    uint8_t bits = 8;  // 0 means that every symbol is values[0]; 8 means that the symbols are stored raw.
    std::array<uint8_t, 16> values{};
  };

  // Whether this code stores bytes unchanged, as a default-constructed Cascade does.
  bool is_raw() const { return low_bits == 0 && levels[0].bits == 8; }

  uint8_t low_bits = 0;  // How many low bits of each byte are noise and stored raw. The high bits are the symbol.
  std::array<Level, kMaxLevels> levels;
};

// A code, and the estimated ratio of compressed to original size with that code and with Huffman coding.
struct CascadeChoice {
  Cascade code;
  double share = 1;
  double huffman_share = 1;
};
// Chooses a code for data like `sample`. Returns the raw code if the saving would not be worth the decoding time.
CascadeChoice ChooseCascade(ByteSpan sample);

// The functions below advance the span `bytes`, `room` or `stored` past the bytes that they read or write.

// Returns a pointer to the first `size` bytes, or null if the span is shorter than that.
template <typename Byte>
Byte* TakeFront(std::span<Byte>& bytes, size_t size) {
  return size <= bytes.size() ? std::exchange(bytes, bytes.subspan(size)).data() : nullptr;
}

// Writes the code's tables. Returns false if `room` is too small.
bool WriteCode(const Cascade& code, MutableByteSpan& room);
// Encodes `bytes`. Returns false if `room` is too small, or if the code is for a constant and `bytes` has other values.
bool WriteCoded(const Cascade& code, ByteSpan bytes, MutableByteSpan& room);

// The inverses of WriteCode and WriteCoded. They return nullopt or false if `stored` is malformed or truncated.
std::optional<Cascade> ReadCode(ByteSpan& stored);
bool ReadCoded(const Cascade& code, ByteSpan& stored, MutableByteSpan into);

}  // namespace tensormount::pack
