#include "pack/codec/cascade.h"

#include <utility>

#include "base/vectorised.h"
#include "pack/codec/fields.h"
#include "pack/codec/select.h"

namespace tensormount::pack {
namespace {

// Bytes are encoded in runs of this size, so that the working buffers for one run fit in the L1 cache.
constexpr size_t kRun = 16 * kKiB;
using RunBuffer = std::array<uint8_t, kRun + kSlack>;

// Each byte's `low_bits` uncompressed bits are split into fields of 4, 2 and 1 bits. For example, 5 bits become 4 + 1.
// Calls work<width>() for each of those fields, widest first.
void ForEachLowField(uint8_t low_bits, const auto& work) {
  if ((low_bits & 4) != 0) work.template operator()<4>();
  if ((low_bits & 2) != 0) work.template operator()<2>();
  if ((low_bits & 1) != 0) work.template operator()<1>();
}

template <int kBits>
TENSORMOUNT_VECTORISED void AppendFields(const uint8_t* __restrict fields, size_t count, uint8_t* __restrict bytes) {
  for (size_t i = 0; i < count; ++i) bytes[i] = bytes[i] << kBits | fields[i];
}

TENSORMOUNT_VECTORISED void ShiftDown(ByteSpan bytes, uint8_t bits, uint8_t* __restrict shifted) {
  const uint8_t* from = bytes.data();
  // Shift by multiplying. The compiler would vectorise a variable shift with 32-bit lanes instead of 8-bit ones.
  const uint16_t factor = 256 >> bits;
  for (size_t i = 0; i < bytes.size(); ++i) shifted[i] = static_cast<uint16_t>(from[i] * factor) >> 8;
}

// For each symbol, writes its index in `values` to `codes`, or writes kEscape if `values` lacks the symbol. If a value
// occurs twice, the first index wins.
template <uint8_t kEscape>
TENSORMOUNT_VECTORISED void FindCodes(const uint8_t* __restrict symbols, size_t count,
                                      const std::array<uint8_t, 16> values, uint8_t* __restrict codes) {
  for (size_t i = 0; i < count; ++i) {
    const auto code_if_equal = [&](uint8_t code) -> uint8_t {
      return code | -static_cast<uint8_t>(symbols[i] != values[code]);
    };
    uint8_t found = code_if_equal(0) & kEscape;
    if constexpr (kEscape > 1) {
#pragma GCC unroll 14
      for (uint8_t code = 1; code < kEscape; ++code) {
        const uint8_t candidate = code_if_equal(code);
        found = candidate < found ? candidate : found;
      }
    }
    codes[i] = found;
  }
}

bool PutBytes(ByteSpan bytes, MutableByteSpan& room) {
  uint8_t* place = TakeFront(room, bytes.size());
  if (place != nullptr) std::ranges::copy(bytes, place);
  return place != nullptr;
}

bool PutFields(uint8_t* bytes, size_t count, size_t bits, MutableByteSpan& room) {
  uint8_t* place = TakeFront(room, PackedSize(count, bits));
  if (place != nullptr) PackFields(bytes, count, bits, place);
  return place != nullptr;
}

bool WriteLevels(const Cascade& code, ByteSpan symbols, MutableByteSpan& room) {
  RunBuffer codes;
  std::array<RunBuffer, 2> escaped;
  for (size_t depth = 0;; ++depth) {
    const Cascade::Level& level = code.levels.at(depth);
    if (level.bits == 8) return PutBytes(symbols, room);
    if (level.bits == 0) return std::ranges::count(symbols, level.values[0]) == std::ssize(symbols);
    if (level.bits == 1) FindCodes<1>(symbols.data(), symbols.size(), level.values, codes.data());
    if (level.bits == 2) FindCodes<3>(symbols.data(), symbols.size(), level.values, codes.data());
    if (level.bits == 4) FindCodes<15>(symbols.data(), symbols.size(), level.values, codes.data());
    uint8_t* next = escaped[depth % 2].data();
    const size_t left = BestLoops().keep(symbols.data(), codes.data(), symbols.size(), level.escape(), next);
    if (!PutFields(codes.data(), symbols.size(), level.bits, room)) return false;
    symbols = {next, left};
  }
}

bool WriteRun(const Cascade& code, ByteSpan bytes, MutableByteSpan& room) {
  if (code.low_bits == 0) return WriteLevels(code, bytes, room);
  RunBuffer shifted;
  ShiftDown(bytes, code.low_bits, shifted.data());
  bool fits = WriteLevels(code, {shifted.data(), bytes.size()}, room);
  ForEachLowField(code.low_bits, [&]<int kBits>() {
    ShiftDown(bytes, code.low_bits % kBits, shifted.data());
    fits = fits && PutFields(shifted.data(), bytes.size(), kBits, room);
  });
  return fits;
}

// Decodes one run of symbols, in two passes. The first pass goes forwards and finds where each level starts: a level
// has one symbol for each escape in the previous level. The second pass decodes the levels backwards, because each
// level's symbols replace the escapes in the previous level.
bool ReadLevels(const Cascade& code, ByteSpan& stored, MutableByteSpan into) {
  std::array<const uint8_t*, Cascade::kMaxLevels> packed{};
  std::array<size_t, Cascade::kMaxLevels> counts{into.size()};
  size_t depth = 0;
  for (;; ++depth) {
    const Cascade::Level& level = code.levels.at(depth);
    packed[depth] = TakeFront(stored, PackedSize(counts[depth], level.bits));
    if (packed[depth] == nullptr) return false;
    if (level.is_last()) break;
    counts.at(depth + 1) = CountFullFields(packed[depth], counts[depth], level.bits);
  }

  std::array<RunBuffer, 2> buffers;
  const auto symbols_of = [&](size_t level) { return level == 0 ? into.data() : buffers[level % 2].data(); };
  if (code.levels[depth].bits == 8) {
    std::copy_n(packed[depth], counts[depth], symbols_of(depth));
  } else {
    std::fill_n(symbols_of(depth), counts[depth], code.levels[depth].values[0]);
  }
  while (depth-- > 0) {
    const Cascade::Level& level = code.levels[depth];
    uint8_t* codes = buffers[depth % 2].data();
    UnpackFields({packed[depth], PackedSize(counts[depth], level.bits)}, level.bits, codes);
    BestLoops().expand(codes, counts[depth], level.values.data(), level.escape(), symbols_of(depth + 1),
                       symbols_of(depth));
  }
  return true;
}

bool ReadRun(const Cascade& code, ByteSpan& stored, MutableByteSpan into) {
  bool is_whole = ReadLevels(code, stored, into);
  ForEachLowField(code.low_bits, [&]<int kBits>() {
    const size_t size = PackedSize(into.size(), kBits);
    const uint8_t* packed = TakeFront(stored, size);
    is_whole = is_whole && packed != nullptr;
    if (!is_whole) return;
    RunBuffer fields;
    UnpackFields({packed, size}, kBits, fields.data());
    AppendFields<kBits>(fields.data(), into.size(), into.data());
  });
  return is_whole;
}

}  // namespace

bool WriteCode(const Cascade& code, MutableByteSpan& room) {
  bool fits = PutBytes({&code.low_bits, 1}, room);
  for (const Cascade::Level& level : code.levels) {
    fits = fits && PutBytes({&level.bits, 1}, room) && PutBytes({level.values.data(), level.value_count()}, room);
    if (level.is_last()) break;
  }
  return fits;
}

bool WriteCoded(const Cascade& code, ByteSpan bytes, MutableByteSpan& room) {
  for (size_t at = 0; at < bytes.size(); at += kRun) {
    if (!WriteRun(code, bytes.subspan(at, std::min(kRun, bytes.size() - at)), room)) return false;
  }
  return true;
}

std::optional<Cascade> ReadCode(ByteSpan& stored) {
  const uint8_t* low_bits = TakeFront(stored, 1);
  if (low_bits == nullptr || *low_bits > 7) return std::nullopt;
  Cascade code{*low_bits};
  for (Cascade::Level& level : code.levels) {
    const uint8_t* bits = TakeFront(stored, 1);
    if (bits == nullptr || *bits > 8 || std::popcount(*bits) > 1) return std::nullopt;
    level.bits = *bits;
    const uint8_t* values = TakeFront(stored, level.value_count());
    if (values == nullptr) return std::nullopt;
    std::copy_n(values, level.value_count(), level.values.begin());
    if (level.is_last()) return code;
  }
  return std::nullopt;
}

bool ReadCoded(const Cascade& code, ByteSpan& stored, MutableByteSpan into) {
  for (size_t at = 0; at < into.size(); at += kRun) {
    if (!ReadRun(code, stored, into.subspan(at, std::min(kRun, into.size() - at)))) return false;
  }
  return true;
}

}  // namespace tensormount::pack
