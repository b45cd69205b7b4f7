#pragma once

#include <map>
#include <string>

#include "source/source.h"

namespace tensormount::flat {

// Where an SDNB file's large arrays lie, by variable name.
using Blobs = std::map<std::string, Extent>;

// Reads the Java-serialised map of names to (offset, length) at `offset`, as data.
Blobs ReadJavaManifest(const SourcePtr& file, uint64_t offset);

}  // namespace tensormount::flat
