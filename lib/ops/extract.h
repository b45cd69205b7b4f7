#pragma once

// Copies files out of a model's tree without mounting it.

#include "open/opened.h"
#include "output/staged_output.h"
#include "source/stream.h"
#include "tree/node.h"

namespace tensormount {

// Streams `file` to `sink`. If the file has no checksums of its own but has a published hash, throws at the end when
// that hash does not match.
void StreamWhole(const Source& file, const FolderEntry& original, Runtime& runtime, Job& job, const Sink& sink);

// Whether copying `node`, which is at `path` in the tree of `opened`, reads most of the model's tensors.
bool CopiesModel(const Node& node, const Path& path, const Opened& opened);

// Copies a file or directory of the tree of `source` to `destination`, all or nothing. Refuses a directory that lacks
// weights. With `keep_going` it copies such a directory too, and writes zeros for damaged ranges, adding .damaged to
// the file's name. Returns a message for each such loss.
std::vector<std::string> Extract(const Node& node, const std::string& source, const Destination& destination,
                                 bool keep_going, Runtime& runtime, Job& job);

}  // namespace tensormount
