#pragma once

// Random access to zstd-compressed chunks of known size.

#include <memory>

#include "source/runtime.h"
#include "source/source.h"

namespace tensormount {

// Opens zstd streams whose decompressed sizes are known, such as the chunks of a Zarr array. A chunk is usually one
// frame, which can only be decoded from its start. Sequential reads continue where the decoder stopped. If a read goes
// back to bytes that are no longer cached, the whole chunk is decoded again, into a temporary file. Thread-safe.
class ZstdChunks {
 public:
  // Decoders that are paused in the middle of a chunk, awaiting its next read, use at most `decoder_bytes` in total.
  explicit ZstdChunks(Runtime& runtime, uint64_t decoder_bytes = 96 * kMiB);

  // Returns the decompressed chunk, without reading anything yet. `what` is the chunk's name in error messages. The
  // result may outlive this object.
  SourcePtr Open(SourcePtr stored, uint64_t size, std::string what) const;

 private:
  class IdleDecoders;
  class Chunk;

  RuntimePtr runtime_;
  std::shared_ptr<IdleDecoders> idle_;
};

}  // namespace tensormount
