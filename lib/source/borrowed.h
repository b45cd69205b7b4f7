#pragma once

// A source over memory that the caller owns.

#include "source/source.h"

namespace tensormount {

// Memory that belongs to the caller, and must outlast every read. Each read is a copy, so that a piece is hashed and
// coded as the same bytes even if another thread is writing to it.
SourcePtr Borrowed(ByteSpan memory);

}  // namespace tensormount
