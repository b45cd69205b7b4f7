#pragma once

// A "cascade" is a prefix code for bytes. Its bits are stored level by level, so that SIMD can decode 32 bytes at a
// time, where a Huffman decoder handles one. Each level spends 1, 2 or 4 bits on a symbol. The all-ones pattern is an
// escape, which means that the symbol is in the next level. Every other pattern stands for one byte value.
// docs/pack-format.md has the layout.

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

// A chosen code, and two estimates of compressed size over original size: `share` with this code, and `huffman_share`
// with Huffman coding.
struct CascadeChoice {
  Cascade code;
  double share = 1;
  double huffman_share = 1;
};
// Chooses a code for data like `sample`. If the saving would not be worth the decoding time, returns the code that
// stores bytes unchanged.
CascadeChoice ChooseCascade(ByteSpan sample);

// The functions below advance the span `bytes`, `room` or `stored` past the bytes that they read or write.

// Removes the first `size` bytes from `bytes`, and returns a pointer to them. Returns null if the span is too short.
template <typename Byte>
Byte* TakeFront(std::span<Byte>& bytes, size_t size) {
  return size <= bytes.size() ? std::exchange(bytes, bytes.subspan(size)).data() : nullptr;
}

// Writes the code's tables. Returns false if `room` is too small.
bool WriteCode(const Cascade& code, MutableByteSpan& room);
// Encodes `bytes` into `room`. Returns false if `room` is too small. Also returns false if `code` can represent only
// one byte value and `bytes` contains another.
bool WriteCoded(const Cascade& code, ByteSpan bytes, MutableByteSpan& room);

// The inverses of WriteCode and WriteCoded. They return nullopt or false if `stored` is malformed or truncated.
std::optional<Cascade> ReadCode(ByteSpan& stored);
bool ReadCoded(const Cascade& code, ByteSpan& stored, MutableByteSpan into);

}  // namespace tensormount::pack
