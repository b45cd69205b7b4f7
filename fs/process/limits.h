#pragma once

// The process's limit on open files.

#include <cstddef>

namespace tensormount {

// Raises the soft limit to the hard limit. A source file stays readable after deletion only while it is kept open.
void RaiseOpenFileLimit();
// How many descriptors all source files together may use, leaving the rest for connections, the cache and output.
size_t DescriptorsForSources();

}  // namespace tensormount
