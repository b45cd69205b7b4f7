#include "source/compress.h"

#include <isa-l/igzip_lib.h>
#include <zstd.h>

#include "base/handle.h"
#include "base/threads.h"

namespace tensormount {
namespace {

Bytes ZstdFrame(ByteSpan bytes) {
  thread_local const Handle<ZSTD_CCtx, ZSTD_freeCCtx> context(Allocated(ZSTD_createCCtx()));
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  Buffer frame(ZSTD_compressBound(bytes.size()));
  const size_t size = ZSTD_compress2(context.get(), frame.data(), frame.size(), bytes.data(), bytes.size());
  if (ZSTD_isError(size) != 0) throw Error(kTemporary, "zstd", ZSTD_getErrorName(size), "free some memory");
  return std::move(frame).Share().Part({0, size});
}

void Deflate(const Source& source, Codec codec, Job& job, const Sink& sink) {
  const Buffer workspace(ISAL_DEF_LVL2_DEFAULT);
  const Buffer out(kMiB);
  const auto stream = std::make_unique<isal_zstream>();
  isal_deflate_init(stream.get());
  stream->gzip_flag = codec == Codec::kGzip ? IGZIP_GZIP : codec == Codec::kZlib ? IGZIP_ZLIB : IGZIP_DEFLATE;
  stream->level = 2;
  stream->level_buf = workspace.data();
  stream->level_buf_size = workspace.size();
  const auto feed = [&](ByteSpan bytes) {
    stream->next_in = const_cast<uint8_t*>(bytes.data());
    stream->avail_in = bytes.size();
    while (stream->avail_in > 0 || (stream->end_of_stream != 0 && stream->internal_state.state != ZSTATE_END)) {
      stream->next_out = out.data();
      stream->avail_out = out.size();
      if (isal_deflate(stream.get()) != COMP_OK) throw Error(kUnsupported, "ISA-L", "cannot compress", "use zstd");
      sink(out.span().first(out.size() - stream->avail_out));
    }
  };
  job.Stream(source, feed);
  stream->end_of_stream = 1;
  feed(out.span().first(0));
}

}  // namespace

void Compress(const Source& source, Codec codec, Job& job, const Sink& sink) {
  if (codec != Codec::kZstd) {
    Deflate(source, codec, job, sink);
    return;
  }
  job.Map(source, kMiB, [&](Extent, const Bytes& bytes) -> OrderedStep {
    return [&sink, frame = ZstdFrame(bytes.span())] { sink(frame.span()); };
  });
}

}  // namespace tensormount
