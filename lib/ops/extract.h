#pragma once

// Copies files out of the directory tree that mounting a model would show, without mounting it.

#include "open/opened.h"
#include "output/staged_output.h"
#include "source/stream.h"
#include "tree/node.h"

namespace tensormount {

// Streams `file` to `sink`. A file with no checksums of its own is checked against the hash published for it, such as
// by the Hugging Face Hub, if there is one. A mismatch throws after the last byte.
void StreamWhole(const Source& file, const FolderEntry& original, Runtime& runtime, Job& job, const Sink& sink);

// Whether copying `node` reads most of the model's tensors. `path` is the node's path in the tree that mounting
// `opened` would show.
bool CopiesModel(const Node& node, const Path& path, const Opened& opened);

// Copies `node`, a file or directory in the tree of the model `source`, to `destination`. The copy is all or nothing.
// Throws if some weights are missing from the directory.
//
// With `keep_going`, an incomplete directory is copied anyway. Damaged ranges are written as zeros, and the affected
// files get ".damaged" added to their names. Returns a message for each such loss.
std::vector<std::string> Extract(const Node& node, const std::string& source, const Destination& destination,
                                 bool keep_going, Runtime& runtime, Job& job);

}  // namespace tensormount
