#pragma once

#include <string>
#include <vector>

#include "source/runtime.h"
#include "source/source.h"

// Sources that serve no byte before the check covering it has passed. With verify=off they check nothing, and are
// other sources as far as the cache is concerned.
namespace tensormount {

// The first read streams all of `input`, and the result is a PassedCheck. `what` names it in an error.
SourcePtr CheckCrc32(SourcePtr input, uint32_t crc, std::string what, Runtime& runtime);
SourcePtr CheckCrc32c(SourcePtr input, uint32_t crc, std::string what, Runtime& runtime);

struct HashedChunk {
  SourcePtr file;
  Extent extent;
  Digest sha256;
};

// The chunks joined, each checked when first read. Their blocks are cached by content. `what` names the whole.
SourcePtr CheckSha256(std::vector<HashedChunk> chunks, std::string what, Runtime& runtime);

}  // namespace tensormount
