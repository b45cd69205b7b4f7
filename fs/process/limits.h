#pragma once

// The process's limit on open files.

#include <cstddef>

namespace tensormount {

// Raises the soft limit on open files to the hard limit. We keep as many of a model's files open as we can, since an
// open file stays readable even if it is deleted.
void RaiseOpenFileLimit();
// How many descriptors all source files together may use, leaving the rest for connections, the cache and output.
size_t DescriptorsForSources();

}  // namespace tensormount
