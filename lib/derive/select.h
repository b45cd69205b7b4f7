#pragma once

#include "open/place.h"

// Passes that choose tensors and rename them. Each throws kUsage if it matches nothing.
namespace tensormount::derive {

Pass Only(std::string glob);
Pass Drop(std::string glob);
// Once, at the start of a name.
Pass Rename(std::string old_prefix, std::string new_prefix);

// From every name, as often as any of them is at its start. Unlike the others it need not match.
Pass StripPrefixes(std::vector<std::string> prefixes);

}  // namespace tensormount::derive
