// Chooses a cascade code (see cascade.h) to fit the byte frequencies in a sample.
#include <cmath>
#include <vector>

#include "pack/codec/cascade.h"
#include "pack/codec/entropy.h"

namespace tensormount::pack {
namespace {

// When comparing codes, the encoder treats decoding time as extra size. It adds this many bits for each symbol in each
// pass of the decoder. The decoder makes one pass for each level of the code (see cascade.h), and one more pass if the
// low bits of each byte are stored raw.
constexpr double kPriceOfPass = 0.03;
// When codes are compared, each level of a code is also charged this many bits per input symbol, for its
// fixed overhead.
constexpr double kPriceOfLevel = 0.002;

struct SymbolCount {
  uint8_t symbol;
  uint32_t count;
};

// Returns the symbols that occur, most frequent first.
std::vector<SymbolCount> CountSymbols(const Histogram& histogram, uint8_t low_bits) {
  Histogram counts{};
  for (size_t byte = 0; byte < histogram.size(); ++byte) counts[byte >> low_bits] += histogram[byte];
  std::vector<SymbolCount> symbols;
  for (size_t symbol = 0; symbol < counts.size(); ++symbol) {
    if (counts[symbol] > 0) symbols.push_back({static_cast<uint8_t>(symbol), counts[symbol]});
  }
  std::ranges::stable_sort(symbols, std::greater(), &SymbolCount::count);
  return symbols;
}

// Chooses the bit width of each level of a cascade code, by dynamic programming. The symbols are sorted by frequency,
// and each level takes the next few. starts[i] is the cheapest way to encode symbol i and all rarer symbols. The table
// is filled from the rarest symbol backwards.
CascadeChoice BestLevels(const Histogram& histogram, uint8_t low_bits, size_t total) {
  struct Start {
    double symbols = 0;  // The fraction of the input that is this symbol or a rarer one.
    double price = 0;
    uint8_t bits = 8;
  };
  const std::vector<SymbolCount> symbols = CountSymbols(histogram, low_bits);
  std::vector<Start> starts(symbols.size() + 15);
  for (size_t first = symbols.size(); first-- > 0;) {
    Start& start = starts[first];
    start.symbols = starts[first + 1].symbols + symbols[first].count / static_cast<double>(total);
    start.price = 8 * start.symbols;
    for (const uint8_t bits : {4, 2, 1}) {
      const double price =
          (bits + kPriceOfPass) * start.symbols + kPriceOfLevel + starts[first + (1 << bits) - 1].price;
      if (price < start.price) start = {start.symbols, price, bits};
    }
  }

  CascadeChoice choice{{low_bits}, low_bits / 8.0};
  size_t first = 0;
  for (Cascade::Level& level : choice.code.levels) {
    if (&level != &choice.code.levels.back()) level.bits = starts[first].bits;
    choice.share += starts[first].symbols * level.bits / 8;
    if (level.is_last()) break;
    for (size_t code = 0; code < level.escape(); ++code, ++first)
      level.values[code] = symbols[std::min(first, symbols.size() - 1)].symbol;
  }
  return choice;
}

}  // namespace

CascadeChoice ChooseCascade(ByteSpan sample) {
  if (IsConstant(sample)) return {{.levels = {{{0, {sample.front()}}}}}, 0, 0};
  const Histogram histogram = HistogramOf(sample);
  const auto total = static_cast<double>(sample.size());
  double huffman_bits = 0;
  for (const uint32_t count : histogram) {
    if (count > 0) huffman_bits += count / total * std::max(1.0, std::log2(total / count));
  }
  if (huffman_bits / 8 > kWorthwhilePlane) return {};

  // A cascade code works best on symbols with two to four bits of entropy. If the bytes have more, try storing their
  // low bits raw and encoding only the high bits. For example, with six bits of entropy, try three and four raw bits.
  CascadeChoice best = BestLevels(histogram, 0, sample.size());
  for (auto low_bits = static_cast<uint8_t>(std::max(1.0, huffman_bits - 3)); low_bits < huffman_bits - 1; ++low_bits) {
    const CascadeChoice choice = BestLevels(histogram, low_bits, sample.size());
    if (choice.share + kPriceOfPass / 8 < best.share) best = choice;
  }
  if (best.share > kWorthwhilePlane) best = {};
  best.huffman_share = huffman_bits / 8;
  return best;
}

}  // namespace tensormount::pack
