#pragma once

// A source over memory that the caller owns.

#include "source/source.h"

namespace tensormount {

// Wraps the caller's `memory`, which must outlast every read. Each read returns a copy. So even if another thread is
// writing to the memory, a reader that hashes a range and then compresses it sees the same bytes both times.
SourcePtr Borrowed(ByteSpan memory);

}  // namespace tensormount
