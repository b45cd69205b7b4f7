#pragma once

#include <optional>

#include "source/bomb_guard.h"
#include "source/decoder.h"
#include "source/runtime.h"

namespace tensormount {

// Random access to a compressed stream. One pass over all of it checks it and finds where decoding can resume; the
// cache remembers the result. That pass happens here, since only it can tell the size.
SourcePtr Decompress(const Compressed& stream, Runtime& runtime, const Claim& claim = nullptr);

// The same for raw deflate whose size and CRC-32 are recorded elsewhere, so the pass waits for the first read.
SourcePtr Inflate(SourcePtr input, uint64_t size, std::optional<uint32_t> crc, std::string what, Runtime& runtime);

}  // namespace tensormount
