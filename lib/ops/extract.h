#pragma once

#include "open/opened.h"
#include "output/staged_output.h"
#include "source/stream.h"
#include "tree/node.h"

namespace tensormount {

// Throws at the end, if the file has no checks of its own and not the hash that was published for it.
void StreamWhole(const Source& file, const FolderEntry& original, Runtime& runtime, Job& job, const Sink& sink);

// Whether copying `node`, which is at `path` in the tree of `opened`, reads most of the model's tensors.
bool CopiesModel(const Node& node, const Path& path, const Opened& opened);

// Copies a file or directory of the tree of `source` to `destination`, all or nothing. It refuses a directory that
// lacks weights. With `keep_going` it copies that too, and damaged ranges become zeros, in a file whose name ends in
// .damaged. It returns a line for each such loss.
std::vector<std::string> Extract(const Node& node, const std::string& source, const Destination& destination,
                                 bool keep_going, Runtime& runtime, Job& job);

}  // namespace tensormount
