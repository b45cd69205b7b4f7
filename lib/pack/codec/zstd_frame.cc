#include "pack/codec/zstd_frame.h"

#define ZSTD_STATIC_LINKING_ONLY  // For ZSTD_c_literalCompressionMode.
#include <zstd.h>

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

}  // namespace tensormount::pack
