#include "pack/codec/narrow.h"

#include "base/vectorised.h"
#include "pack/codec/zstd_frame.h"

namespace tensormount::pack {
namespace {

constexpr uint16_t kMagnitude = 0x7FFF;
constexpr int kNarrowRange = 1 << 13;

// The smallest and largest non-zero magnitudes (BF16 bit patterns without the sign).
struct Spread {
  uint16_t least;
  uint16_t most;
};

TENSORMOUNT_VECTORISED Spread SpreadOf(const uint8_t* elements, size_t count) {
  uint16_t below_least = kMagnitude;
  uint16_t most = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint16_t magnitude = Load<uint16_t>(elements + 2 * i) & kMagnitude;
    below_least = std::min<uint16_t>(below_least, magnitude - 1);
    most = std::max(most, magnitude);
  }
  return {static_cast<uint16_t>(below_least + 1), most};
}

// Splits each BF16 element in two. One byte of `high` gets the exponent, less a bias, and the top two mantissa bits.
// The other six bits (the sign and five mantissa bits) go to `rest`, where four elements share three bytes. Each
// element in the first three quarters gets its own byte of `rest`. The elements in the last quarter fill the two spare
// bits of those bytes.
TENSORMOUNT_VECTORISED void SplitNarrow(const uint8_t* elements, size_t quarter, uint16_t bias, uint8_t* high,
                                        uint8_t* rest) {
  TENSORMOUNT_INDEPENDENT
  for (size_t i = 0; i < quarter; ++i) {
    const auto split = [&](size_t at) -> uint8_t {
      const auto element = Load<uint16_t>(elements + 2 * at);
      const uint16_t magnitude = element & kMagnitude;
      const uint16_t value = magnitude == 0 ? 0 : magnitude - bias;
      high[at] = value >> 5;
      return (value & 31) | (element >> 10 & 32);
    };
    const uint8_t fourth = split(3 * quarter + i);
    rest[i] = split(i) | fourth << 6;
    rest[quarter + i] = split(quarter + i) | (fourth << 4 & 0xC0);
    rest[2 * quarter + i] = split(2 * quarter + i) | (fourth << 2 & 0xC0);
  }
}

TENSORMOUNT_VECTORISED void MergeNarrow(const uint8_t* high, const uint8_t* rest, size_t quarter, uint16_t bias,
                                        uint8_t* elements) {
  const auto merge = [=](size_t at, uint16_t low) {
    const uint16_t value = high[at] << 5 | (low & 31);
    const uint16_t magnitude = value == 0 ? 0 : value + bias;
    StoreAt<uint16_t>(elements + 2 * at, magnitude | (low & 32) << 10);
  };
  TENSORMOUNT_INDEPENDENT
  for (size_t i = 0; i < 3 * quarter; ++i) merge(i, rest[i]);
  TENSORMOUNT_INDEPENDENT
  for (size_t i = 0; i < quarter; ++i) {
    merge(3 * quarter + i, rest[i] >> 6 | (rest[quarter + i] >> 4 & 0x0C) | (rest[2 * quarter + i] >> 2 & 0x30));
  }
}

}  // namespace

std::optional<Bytes> EncodeNarrow(ByteSpan elements) {
  if (elements.size() % 8 != 0) return std::nullopt;
  const size_t quarter = elements.size() / 8;
  const Spread spread = SpreadOf(elements.data(), 4 * quarter);
  const int bias = spread.least <= 128 ? 0 : (spread.least - 1) / 128 * 128;
  if (spread.most - bias >= kNarrowRange) return std::nullopt;

  const size_t start = sizeof(uint16_t) + 3 * quarter;
  const Buffer high(4 * quarter);
  Buffer out(start + high.size());
  StoreAt<uint16_t>(out.data(), bias);
  SplitNarrow(elements.data(), quarter, bias, high.data(), out.data() + sizeof(uint16_t));
  const size_t size = Zstd(high.span(), Effort::kEntropyOnly, out.span().subspan(start));
  if (size == high.size()) return std::nullopt;
  return std::move(out).Share().Part({0, start + size});
}

bool DecodeNarrow(ByteSpan stored, MutableByteSpan elements) {
  const size_t quarter = elements.size() / 8;
  const size_t start = sizeof(uint16_t) + 3 * quarter;
  if (elements.size() % 8 != 0 || stored.size() < start) return false;
  const Buffer high(4 * quarter);
  if (!Unzstd(stored.subspan(start), high.span())) return false;
  MergeNarrow(high.data(), stored.data() + sizeof(uint16_t), quarter, Load<uint16_t>(stored.data()), elements.data());
  return true;
}

}  // namespace tensormount::pack
