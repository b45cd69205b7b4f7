#pragma once

// Random access to zstd-compressed chunks of known size.

#include <memory>

#include "source/runtime.h"
#include "source/source.h"

namespace tensormount {

// Opens zstd streams whose sizes are recorded elsewhere, such as the chunks of an array. A chunk is usually one frame,
// which can only be decoded from its start. Read in order, it is decoded once and nothing is kept. Read out of order,
// it is decoded once more, into the runtime's scratch file. Thread-safe.
class ZstdChunks {
 public:
  // Decoders that are paused in the middle of a chunk, awaiting its next read, use at most `decoder_bytes` in total.
  explicit ZstdChunks(Runtime& runtime, uint64_t decoder_bytes = 96 * kMiB);

  // Reads nothing. `what` names the chunk in an error. The result may outlive this object.
  SourcePtr Open(SourcePtr stored, uint64_t size, std::string what) const;

 private:
  class IdleDecoders;
  class Chunk;

  RuntimePtr runtime_;
  std::shared_ptr<IdleDecoders> idle_;
};

}  // namespace tensormount
