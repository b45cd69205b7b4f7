#pragma once

// Compresses and decompresses one zstd frame, reusing a context for each thread.

#include "base/bytes.h"

namespace tensormount::pack {

enum class Effort { kEntropyOnly, kMatches };

// Returns the compressed size, or `into.size()` if the frame would not be smaller than `into`.
size_t Zstd(ByteSpan bytes, Effort effort, MutableByteSpan into);
// Decompresses `stored` into `into`. Returns false unless the result fills `into` exactly.
bool Unzstd(ByteSpan stored, MutableByteSpan into);

}  // namespace tensormount::pack
