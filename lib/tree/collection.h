#pragma once

#include "open/place.h"
#include "tree/views/view.h"

namespace tensormount {

// The folder at `place` as the same tree of folders, in which each model or set is a directory. Nothing is listed or
// opened before it is used, and whatever fails to shows an ERROR.txt.
DirectoryPtr MakeCollection(const Place& place, const OpenOptions& options, const std::vector<const View*>& views,
                            Runtime& runtime);

}  // namespace tensormount
