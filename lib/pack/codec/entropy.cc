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
  // Told to find almost no matches: in weights they are chance, and cost both size and speed.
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

double Entropy(ByteSpan bytes) {
  std::array<uint32_t, 256> counts{};
  for (const uint8_t byte : bytes) ++counts[byte];
  double bits = 0;
  for (const uint32_t count : counts) {
    if (count > 0) bits += count * std::log2(static_cast<double>(bytes.size()) / count);
  }
  return bits / 8 / static_cast<double>(bytes.size());
}

Bytes SampleOf(const Bytes& bytes, size_t size) {
  constexpr size_t kRuns = 4;
  if (bytes.size() <= size) return bytes;
  const size_t run_size = size / kRuns;
  Buffer sample(size);
  for (size_t run = 0; run < kRuns; ++run) {
    const size_t start = (bytes.size() - run_size) / (kRuns - 1) / 8 * 8 * run;
    std::memcpy(sample.data() + run * run_size, bytes.data() + start, run_size);
  }
  return std::move(sample).Share();
}

}  // namespace tensormount::pack
