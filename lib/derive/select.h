#pragma once

// Transformations of a model that select or rename its tensors. Each throws kUsage if it matches no tensor.

#include "open/place.h"

namespace tensormount::derive {

Pass Only(std::string glob);
Pass Drop(std::string glob);
// Replaces `old_prefix` once, at the start of each name that has it.
Pass Rename(std::string old_prefix, std::string new_prefix);

// Removes any of `prefixes` from the start of every name, repeatedly. It is not an error if no name has such a prefix.
Pass StripPrefixes(std::vector<std::string> prefixes);

}  // namespace tensormount::derive
