#pragma once

// Sources that serve no byte until the checksum that covers it has passed.
// With verify=off, these functions return sources that check nothing. An unchecked source has different cache keys from
// a checked one, so unchecked bytes in the cache are never served as checked.

#include <string>
#include <vector>

#include "source/runtime.h"
#include "source/source.h"

namespace tensormount {

// These wrap `input` in a source that verifies `crc`. The first read checks all of `input`, and the result is
// remembered. `what` is the name of the data in error messages.
SourcePtr CheckCrc32(SourcePtr input, uint32_t crc, std::string what, Runtime& runtime);
SourcePtr CheckCrc32c(SourcePtr input, uint32_t crc, std::string what, Runtime& runtime);

struct HashedChunk {
  SourcePtr file;
  Extent extent;
  Digest sha256;
};

// Concatenates the chunks, checking the SHA-256 of each when it is first read. Blocks are cached by content hash.
// `what` is the name of the concatenated data in error messages.
SourcePtr CheckSha256(std::vector<HashedChunk> chunks, std::string what, Runtime& runtime);

}  // namespace tensormount
