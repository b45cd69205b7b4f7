#pragma once

// The `extract` command. A mounted model appears as a directory tree, and this code copies files out of that tree
// without mounting anything.

#include "open/opened.h"
#include "output/staged_output.h"
#include "source/stream.h"
#include "tree/node.h"

namespace tensormount {

// Streams `file` to `sink`. If the file has no checksums of its own but has a published hash (for example, from the
// Hugging Face Hub), checks that hash too. A mismatch throws after the last byte.
void StreamWhole(const Source& file, const FolderEntry& original, Runtime& runtime, Job& job, const Sink& sink);

// Whether copying `node` reads most of the model's tensors. `path` is where `node` would appear if the model were
// mounted, relative to the mount point.
bool CopiesModel(const Node& node, const Path& path, const Opened& opened);

// Copies `node` to `destination`, all or nothing. `node` is a file or directory that a mount of the model `source`
// would show. Throws if `node` is a directory that lacks some of the model's weights.
//
// With `keep_going`, an incomplete directory is copied anyway. Damaged ranges are written as zeros, and the affected
// files get ".damaged" added to their names. Returns a message for each such loss.
std::vector<std::string> Extract(const Node& node, const std::string& source, const Destination& destination,
                                 bool keep_going, Runtime& runtime, Job& job);

}  // namespace tensormount
