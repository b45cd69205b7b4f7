#include "pack/codec/entropy.h"

#include <cmath>

namespace tensormount::pack {

// Uses four separate histograms, because consecutive increments of the same counter would stall the CPU.
Histogram HistogramOf(ByteSpan bytes) {
  std::array<Histogram, 4> parts{};
#pragma GCC unroll 4
  for (size_t i = 0; i < bytes.size(); ++i) ++parts[i % 4][bytes[i]];
  for (size_t byte = 0; byte < parts[0].size(); ++byte)
    parts[0][byte] += parts[1][byte] + parts[2][byte] + parts[3][byte];
  return parts[0];
}

double Entropy(ByteSpan bytes) {
  double bits = 0;
  for (const uint32_t count : HistogramOf(bytes)) {
    if (count > 0) bits += count * std::log2(static_cast<double>(bytes.size()) / count);
  }
  return bits / 8 / static_cast<double>(bytes.size());
}

Bytes SampleOf(const Bytes& bytes, size_t size, size_t runs) {
  if (bytes.size() <= size) return bytes;
  const size_t run_size = size / runs;
  Buffer sample(size);
  for (size_t run = 0; run < runs; ++run) {
    const size_t start = (bytes.size() - run_size) / (runs - 1) / 8 * 8 * run;
    std::memcpy(sample.data() + run * run_size, bytes.data() + start, run_size);
  }
  return std::move(sample).Share();
}

}  // namespace tensormount::pack
