#pragma once

#include <array>
#include <optional>
#include <utility>

#include "base/bytes.h"

// A prefix code for bytes that is stored level by level, so that it decodes 32 bytes at a time where Huffman's decodes
// one. A level gives each of its symbols 1, 2 or 4 bits. All codes but one stand for a value, and that one, the escape,
// sends the symbol on to the next level. docs/pack-format.md has the layout.
namespace tensormount::pack {

struct Cascade {
  static constexpr size_t kMostLevels = 12;
  static constexpr size_t kMostBytes = 1 + 16 * kMostLevels;

  struct Level {
    bool is_last() const { return bits == 0 || bits == 8; }
    uint8_t escape() const { return (1 << bits) - 1; }
    size_t value_count() const { return bits == 0 ? 1 : bits == 8 ? 0 : escape(); }

    uint8_t bits = 8;  // With 0 every symbol is values[0], and with 8 the symbols are stored as they are.
    std::array<uint8_t, 16> values{};
  };

  // The default leaves bytes as they are.
  bool is_raw() const { return low_bits == 0 && levels[0].bits == 8; }

  uint8_t low_bits = 0;  // Of each byte, these are noise and are stored apart. The rest of it is the symbol.
  std::array<Level, kMostLevels> levels;
};

// The shares of their size that bytes like the sample's would take.
struct CascadeChoice {
  Cascade code;
  double share = 1;
  double huffman_share = 1;
};
// Leaves them as they are unless that saves enough to be worth decoding.
CascadeChoice ChooseCascade(ByteSpan sample);

// These take what they write or read off the front of `bytes`, `room` or `stored`.

// Null if there are not that many.
template <typename Byte>
Byte* TakeFront(std::span<Byte>& bytes, size_t size) {
  return size <= bytes.size() ? std::exchange(bytes, bytes.subspan(size)).data() : nullptr;
}

// False if there is too little room.
bool WriteCode(const Cascade& code, MutableByteSpan& room);
// Also false if the code is for a constant and the bytes are not that.
bool WriteCoded(const Cascade& code, ByteSpan bytes, MutableByteSpan& room);

// None or false if `stored` is malformed or ends too early.
std::optional<Cascade> ReadCode(ByteSpan& stored);
bool ReadCoded(const Cascade& code, ByteSpan& stored, MutableByteSpan into);

}  // namespace tensormount::pack
