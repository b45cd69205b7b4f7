#pragma once

#include <cstddef>

namespace tensormount {

// To the hard limit, since only a file that is held open survives deletion.
void RaiseOpenFileLimit();
// How many descriptors sources may hold together, leaving the rest for connections, the cache and output.
size_t DescriptorsForSources();

}  // namespace tensormount
