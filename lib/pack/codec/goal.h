#pragma once

// Whether the writer favours decoding speed or size.

namespace tensormount::pack {

// kFast prefers the cascade code (cascade.h), which decodes faster than zstd. It accepts a compression ratio that is up
// to 1.75 percentage points worse for a self-contained chunk, and up to 3 points worse within a delta.
enum class Goal { kFast, kSmallest };

}  // namespace tensormount::pack
