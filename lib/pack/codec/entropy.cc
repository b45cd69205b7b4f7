#include "pack/codec/entropy.h"

#define ZSTD_STATIC_LINKING_ONLY  // For ZSTD_c_literalCompressionMode.
#include <zstd.h>

#include <cmath>

#include "base/error.h"
#include "base/handle.h"

namespace tensormount::pack {

size_t Zstd(ByteSpan bytes, Effort effort, MutableByteSpan into) {
  using Context = Handle<ZSTD_CCtx, ZSTD_freeCCtx>;
  thread_local const Context with_matches(Allocated(ZSTD_createCCtx()));
  // These settings all but disable LZ matching. In weights, matches occur only by chance, and hurt both size and speed.
  thread_local const Context entropy_only = [] {
    Context context(Allocated(ZSTD_createCCtx()));
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_strategy, ZSTD_fast);
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_hashLog, 6);
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_minMatch, 7);
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_targetLength, ZSTD_TARGETLENGTH_MAX);
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_literalCompressionMode, ZSTD_ps_enable);
    return context;
  }();
  ZSTD_CCtx* context = (effort == Effort::kMatches ? with_matches : entropy_only).get();
  const size_t size = ZSTD_compress2(context, into.data(), into.size(), bytes.data(), bytes.size());
  return ZSTD_isError(size) != 0 ? into.size() : size;
}

bool Unzstd(ByteSpan stored, MutableByteSpan into) {
  thread_local const Handle<ZSTD_DCtx, ZSTD_freeDCtx> context(Allocated(ZSTD_createDCtx()));
  return ZSTD_decompressDCtx(context.get(), into.data(), into.size(), stored.data(), stored.size()) == into.size();
}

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
