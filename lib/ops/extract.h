#pragma once

#include "base/staged_output.h"
#include "source/stream.h"
#include "tree/node.h"

namespace tensormount {

// Copies a file or directory of the tree to `destination`, all or nothing.
void Extract(const Node& node, const Destination& destination, Job& job);

}  // namespace tensormount
