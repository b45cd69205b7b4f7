#pragma once

// Whether the writer favours decoding speed or size.

namespace tensormount::pack {

// kFast prefers the cascade code (cascade.h), which decodes faster, wherever its compression ratio is within about one
// percentage point of the best.
enum class Goal { kFast, kSmallest };

}  // namespace tensormount::pack
