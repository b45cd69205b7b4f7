#pragma once

// Builds the tree for a SOURCE, as a single model or a collection.

#include "open/opened.h"
#include "open/place.h"
#include "tree/views/view.h"

namespace tensormount {

// The tree that a mount of a SOURCE shows.
struct OpenedTree {
  DirectoryPtr root;
  OpenedPtr opened;  // Null for a collection.
};

// `place` comes from LocateWhole. An archive that holds several models is shown as a collection even without
// `as_collection`.
OpenedTree OpenTree(Place place, const OpenOptions& options, bool as_collection, const std::vector<const View*>& views,
                    Runtime& runtime);

}  // namespace tensormount
