#pragma once

// Sources that give random access to compressed streams.

#include <optional>

#include "source/bomb_guard.h"
#include "source/decoder.h"
#include "source/runtime.h"

namespace tensormount {

// Returns a source with random access to the decompressed stream. This call decompresses the whole stream once, since
// there is no other way to learn its size. That pass also verifies the stream and records seek points, and the cache
// keeps the results.
SourcePtr Decompress(const Compressed& stream, Runtime& runtime, const ReadDeclaredSize& read_declared_size = nullptr);

// Like Decompress, but for raw deflate data whose size and CRC-32 are already known. The pass over the whole stream is
// therefore deferred until the first read.
SourcePtr Inflate(SourcePtr input, uint64_t size, std::optional<uint32_t> crc, std::string what, Runtime& runtime);

}  // namespace tensormount
