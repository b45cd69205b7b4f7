#pragma once

// Sources that serve no byte before the checksum covering it has passed.

#include <string>
#include <vector>

#include "source/runtime.h"
#include "source/source.h"

// With verify=off, these functions return sources that check nothing. Those have different identities, so unchecked
// bytes in the cache are never served as checked ones.
namespace tensormount {

// The first read streams all of `input`, and a PassedCheck remembers the result. `what` names the data in an error.
SourcePtr CheckCrc32(SourcePtr input, uint32_t crc, std::string what, Runtime& runtime);
SourcePtr CheckCrc32c(SourcePtr input, uint32_t crc, std::string what, Runtime& runtime);

struct HashedChunk {
  SourcePtr file;
  Extent extent;
  Digest sha256;
};

// Concatenates the chunks, checking each when it is first read. Blocks are cached by content hash. `what` names the
// whole in an error.
SourcePtr CheckSha256(std::vector<HashedChunk> chunks, std::string what, Runtime& runtime);

}  // namespace tensormount
