#pragma once

// Reads the Java-serialised manifest at the end of an SDNB file.

#include <map>
#include <string>

#include "source/source.h"

namespace tensormount::flat {

// Maps a variable's name to the byte range of its data, for the large arrays that SDNB stores outside the graph.
using Blobs = std::map<std::string, Extent>;

// Parses the Java-serialised map of names to (offset, length) at `offset`. No Java code is run.
Blobs ReadJavaManifest(const SourcePtr& file, uint64_t offset);

}  // namespace tensormount::flat
