#pragma once

// Writes a source as a gzip, zlib, deflate or zstd stream.

#include "source/decoder.h"
#include "source/stream.h"

namespace tensormount {

// Compresses `source` with `codec` and passes the output to `sink`. zstd is written as independent 1 MiB frames, which
// allows random access. gzip, zlib and deflate are written as one stream, because some readers accept nothing else.
void Compress(const Source& source, Codec codec, Job& job, const Sink& sink);

}  // namespace tensormount
