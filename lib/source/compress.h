#pragma once

// Writes a source as a gzip, zlib, deflate or zstd stream.

#include "source/decoder.h"
#include "source/stream.h"

namespace tensormount {

// Streams `source` through `codec` into `sink`. zstd is written as independent 1 MiB frames, so that it can be read at
// random; the deflate family as one ordinary stream, which is all that some readers accept.
void Compress(const Source& source, Codec codec, Job& job, const Sink& sink);

}  // namespace tensormount
