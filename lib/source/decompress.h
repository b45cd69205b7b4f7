#pragma once

// Sources that give random access to compressed streams.

#include <optional>

#include "source/bomb_guard.h"
#include "source/decoder.h"
#include "source/runtime.h"

namespace tensormount {

// Random access to a compressed stream. A first pass over the whole stream checks it and finds the seek points, and the
// cache remembers the result. This call runs that pass, since there is no other way to learn the size.
SourcePtr Decompress(const Compressed& stream, Runtime& runtime, const ReadDeclaredSize& read_declared_size = nullptr);

// The same for raw deflate whose size and CRC-32 are recorded elsewhere, so the pass is deferred to the first read.
SourcePtr Inflate(SourcePtr input, uint64_t size, std::optional<uint32_t> crc, std::string what, Runtime& runtime);

}  // namespace tensormount
