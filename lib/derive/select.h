#pragma once

// Passes that choose tensors and rename them. Each throws kUsage if it matches nothing.

#include "open/place.h"

namespace tensormount::derive {

Pass Only(std::string glob);
Pass Drop(std::string glob);
// Replaces `old_prefix` once, at the start of each name that has it.
Pass Rename(std::string old_prefix, std::string new_prefix);

// Removes any of `prefixes` from the start of every name, repeatedly. Unlike the other passes, it may match nothing.
Pass StripPrefixes(std::vector<std::string> prefixes);

}  // namespace tensormount::derive
