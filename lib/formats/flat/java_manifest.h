#pragma once

// Reads the Java-serialised manifest at the end of an SDNB file.

#include <map>
#include <string>

#include "source/source.h"

namespace tensormount::flat {

// Where an SDNB file's large arrays lie, by variable name.
using Blobs = std::map<std::string, Extent>;

// Parses the Java-serialised map of names to (offset, length) at `offset`. No Java code is run.
Blobs ReadJavaManifest(const SourcePtr& file, uint64_t offset);

}  // namespace tensormount::flat
