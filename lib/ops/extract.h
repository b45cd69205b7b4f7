#pragma once

#include "base/staged_output.h"
#include "source/stream.h"
#include "tree/node.h"

namespace tensormount {

// Copies a file or directory of the tree to `destination`, all or nothing. With `keep_going`, ranges that fail their
// check become zeros, in a file whose name ends in .damaged; it returns a line for each such file.
std::vector<std::string> Extract(const Node& node, const Destination& destination, bool keep_going, Job& job);

}  // namespace tensormount
