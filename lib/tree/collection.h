#pragma once

// Shows a folder of many models as one tree.

#include "open/place.h"
#include "tree/views/view.h"

namespace tensormount {

// Mirrors the tree below `place.folder`, with each model shown as a directory. Nothing is listed or opened until it is
// used. A folder or model that fails to open becomes a directory that holds an ERROR.txt.
DirectoryPtr MakeCollection(const Place& place, const OpenOptions& options, const std::vector<const View*>& views,
                            Runtime& runtime);

}  // namespace tensormount
